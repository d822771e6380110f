"""A Transformer that learns to reverse padded sequences, and then decodes greedily."""

import torch
import torch.nn as nn

torch.manual_seed(0)
PAD, START, TOKENS, LENGTH, WIDTH = 0, 1, 7, 4, 32


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.position = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.transformer = nn.Transformer(WIDTH, 4, 1, 1, 64, dropout=0.0, batch_first=True)
        self.generator = nn.LazyLinear(TOKENS)

    def embed(self, tokens):
        return self.embedding(tokens) + self.position[: tokens.size(1)]

    def forward(self, src, tgt):
        out = self.transformer(
            self.embed(src),
            self.embed(tgt),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(tgt.size(1)),
            src_key_padding_mask=src == PAD,
            memory_key_padding_mask=src == PAD,
        )
        return self.generator(out)


def batch(size):
    src = torch.randint(2, TOKENS, (size, LENGTH))
    src[: size // 2, -1] = PAD
    return src


def loss_of(src):
    src = torch.as_tensor(src)
    target = src.flip(1)
    tgt = torch.cat([torch.full((len(src), 1), START), target[:, :-1]], dim=1)
    return criterion(model(src, tgt).transpose(1, 2), target)


model = Translator()
criterion = nn.CrossEntropyLoss(label_smoothing=0.05)
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, foreach=False)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=80, gamma=0.3)
for _ in range(100):
    optimizer.zero_grad()
    loss_of(batch(32)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    scheduler.step()

model.eval()
with torch.no_grad():
    src, out = batch(50), torch.full((50, 1), START)
    for _ in range(LENGTH):
        out = torch.cat([out, model(src, out)[:, -1:].argmax(-1)], dim=1)
score = (out[:, 1:] == src.flip(1)).all(1).float().mean().item()
example = [[2, 3, 4, 5], [6, 6, 2, PAD]]
