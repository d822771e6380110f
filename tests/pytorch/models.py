"""Small PyTorch models with random weights. Each builder returns a model, and a loss to compute."""

import torch
import transformers as hf
from torch import nn

TEXT = dict(
    vocab_size=50, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=4
)


def words():
    ids = torch.randint(3, 50, (2, 6))
    mask = torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    return dict(input_ids=ids, attention_mask=mask, labels=ids)


def photos(size):
    return dict(pixel_values=torch.randn(3, 3, size, size), labels=torch.tensor([0, 1, 1]))


def with_batch(model, batch):
    return model, lambda: model(**batch).loss


def gpt2(layers=2):
    config = hf.GPT2Config(
        vocab_size=50,
        n_embd=16,
        n_layer=layers,
        n_head=4,
        n_positions=8,
        bos_token_id=1,
        eos_token_id=2,
    )
    return with_batch(hf.GPT2LMHeadModel(config), words())


def bert():
    return with_batch(hf.BertForMaskedLM(hf.BertConfig(**TEXT)), words())


def llama():
    config = hf.LlamaConfig(**TEXT, num_key_value_heads=2, attention_dropout=0.1)
    return with_batch(hf.LlamaForCausalLM(config), words())


def vit():
    config = hf.ViTConfig(**TEXT, image_size=8, patch_size=4, hidden_dropout_prob=0.1)
    return with_batch(hf.ViTForImageClassification(config), photos(8))


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2])
    return with_batch(hf.ResNetForImageClassification(config), photos(24))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.after = self.block(3, 4), self.block(4, 8), self.block(8, 4)
        self.up, self.head = nn.ConvTranspose2d(8, 4, 2, stride=2), nn.Conv2d(4, 2, 1)

    @staticmethod
    def block(given, made):
        return nn.Sequential(
            nn.Conv2d(given, made, 3, padding=1),
            nn.BatchNorm2d(made),
            nn.ReLU(inplace=True),
            nn.Dropout2d(0.2),
        )

    def forward(self, x):
        skip = self.down(x)
        low = self.middle(nn.functional.max_pool2d(skip, 2))
        joined = self.after(torch.cat([self.up(low), skip], dim=1))
        return nn.functional.interpolate(self.head(joined), scale_factor=2, mode="bilinear")


def unet():
    model, x, y = UNet(), torch.randn(2, 3, 8, 8), torch.randint(2, (2, 16, 16))
    return model, lambda: nn.functional.cross_entropy(model(x), y)


def encoder_layer():
    model, x = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), torch.randn(2, 5, 8)
    padding, y = torch.tensor([[False] * 5, [False] * 3 + [True] * 2]), torch.randn(2, 5, 8)
    return model, lambda: nn.functional.mse_loss(model(x, src_key_padding_mask=padding), y)


def lstm():
    model = nn.LSTM(3, 4, num_layers=2, dropout=0.3, bidirectional=True, batch_first=True)
    x = torch.randn(2, 5, 3)

    def loss():
        out, (h, c) = model(x)
        return out.square().mean() + (h * c).sum()

    return model, loss


MODELS = [gpt2, bert, llama, vit, resnet, unet, encoder_layer, lstm]
