"""Training steps that look like mistakes, and are meant. Each returns its Run."""

import minidl as md
from tests.diagnose.explain.steps import (
    batch,
    classify,
    encoder,
    fit,
    language_model,
    mlp,
    net,
    next_token,
    train,
)

HEALTHY = {}


def healthy(step):
    HEALTHY[step.__name__] = step
    return step


def adam(T, model, loss_of, **options):
    return train(T, model, loss_of, optimizer=T.optim.Adam(model.parameters()), **options)


def block(T, a, b):
    return T.nn.Sequential(T.nn.Conv2d(a, b, 3, padding=1), T.nn.BatchNorm2d(b), T.nn.ReLU())


@healthy
def resnet(T):
    def forward(m, x):
        h = m.stem(x)
        return m.head((h + m.norm(m.conv(m.inner(h)))).relu().mean((2, 3)))

    nn = T.nn
    model = net(
        T,
        forward,
        stem=block(T, 3, 8),
        inner=block(T, 8, 8),
        conv=nn.Conv2d(8, 8, 1),
        norm=nn.BatchNorm2d(8),
        head=nn.Linear(8, 4),
    )
    nn.init.zeros_(model.norm.weight)
    optimizer = T.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
    return classify(T, model, *batch(T, 8, 3, 8, 8), optimizer=optimizer, steps=2)


@healthy
def unet(T):
    def forward(m, x):
        skip = m.down(x)
        return m.out(m.join(T.cat([skip, m.up(m.low(T.nn.functional.max_pool2d(skip, 2)))], 1)))

    model = net(
        T,
        forward,
        down=block(T, 1, 4),
        low=block(T, 4, 8),
        up=T.nn.ConvTranspose2d(8, 4, 2, 2),
        join=block(T, 8, 4),
        out=T.nn.Conv2d(4, 1, 1),
    )
    x, mask = T.rand(4, 1, 8, 8), (T.rand(4, 1, 8, 8) > 0.7).float()

    def loss():
        scores = model(x)
        p = scores.sigmoid()
        dice = 1 - 2 * (p * mask).sum() / (p.sum() + mask.sum())
        return dice + T.nn.functional.binary_cross_entropy_with_logits(scores, mask)

    return adam(T, model, loss)


def _vae(T):
    def forward(m, x):
        mean, log_var = m.coder(x).chunk(2, 1)
        z = mean + T.randn_like(mean) * (log_var / 2).exp()
        error = T.nn.functional.binary_cross_entropy(m.decoder(z).sigmoid(), x, reduction="sum")
        return error - (1 + log_var - mean**2 - log_var.exp()).sum() / 2

    return net(T, forward, coder=mlp(T, 16, 12, 4), decoder=mlp(T, 2, 12, 16)), T.rand(8, 16)


@healthy
def vae(T):
    model, x = _vae(T)
    return adam(T, model, lambda: model(x))


@healthy
def vae_evaluated(T):
    model, x = _vae(T)
    with md.record() as run, T.no_grad():
        model.eval()(x)
    return run


def _gan(T, halves):
    nn, real = T.nn, T.randn(16, 20)
    maker = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 20))
    critic, loss = mlp(T, 20, 8, 1, bend=nn.LeakyReLU), nn.BCEWithLogitsLoss()
    of_maker, of_critic = (T.optim.Adam(m.parameters(), lr=2e-4) for m in (maker, critic))
    with md.record() as run:
        fake = maker(T.randn(16, 4))
        if "critic" in halves:
            of_critic.zero_grad()
            loss(critic(real), T.ones(16, 1)).backward()
            loss(critic(fake.detach()), T.zeros(16, 1)).backward()
            of_critic.step()
        if "maker" in halves:
            of_maker.zero_grad()
            loss(critic(fake), T.ones(16, 1)).backward()
            of_maker.step()
    return run


for _halves in ("critic and maker", "critic", "maker"):
    HEALTHY[f"gan: {_halves}"] = lambda T, halves=_halves: _gan(T, halves)


@healthy
def critic_with_gradient_penalty(T):
    critic, real, fake = mlp(T, 4, 16, 1, bend=T.nn.Tanh), T.randn(8, 4), T.randn(8, 4)

    def loss():
        between = ((real + fake) / 2).requires_grad_()
        (slope,) = T.autograd.grad(critic(between).sum(), between, create_graph=True)
        return critic(fake).mean() - critic(real).mean() + ((slope.norm(dim=1) - 1) ** 2).mean()

    return adam(T, critic, loss)


@healthy
def diffusion(T):
    def forward(m, x, t):
        angles = t[:, None] * 0.1 ** T.arange(4.0)
        h = m.first(x) + m.time(T.cat([angles.sin(), angles.cos()], 1))[:, :, None, None]
        return m.last(T.nn.functional.silu(m.norm(h + m.inner(h.relu()))))

    nn, x = T.nn, T.rand(8, 1, 6, 6) * 2 - 1
    model = net(
        T,
        forward,
        first=nn.Conv2d(1, 8, 1),
        time=mlp(T, 8, 8, 8),
        inner=nn.Conv2d(8, 8, 1),
        norm=nn.GroupNorm(2, 8),
        last=nn.Conv2d(8, 1, 1),
    )
    for weight in (*model.last.parameters(), *model.inner.parameters()):
        nn.init.zeros_(weight)

    def loss():
        t, noise = T.randint(0, 1000, (8,)), T.randn_like(x)
        kept = T.linspace(0.99, 0.01, 1000)[t].reshape(-1, 1, 1, 1)
        return nn.functional.mse_loss(model(kept.sqrt() * x + (1 - kept).sqrt() * noise, t), noise)

    return adam(T, model, loss)


@healthy
def lora(T):
    nn = T.nn
    model = net(
        T,
        lambda m, x: m.base(x) + m.b(m.a(x)) * 2,
        base=nn.Linear(16, 4).requires_grad_(False),
        a=nn.Linear(16, 2, bias=False),
        b=nn.Linear(2, 4, bias=False),
    )
    nn.init.zeros_(model.b.weight)
    return classify(T, model, *batch(T, 12, 16))


@healthy
def lora_as_matrices_of_full_rank(T):
    A, B = T.nn.Parameter(T.randn(8, 16) / 4), T.nn.Parameter(T.zeros(4, 8))
    model = net(
        T,
        lambda m, x: m.base(x) + x @ m.A.T @ m.B.T,
        base=T.nn.Linear(16, 4).requires_grad_(False),
        A=A,
        B=B,
    )
    return classify(T, model, *batch(T, 12, 16))


@healthy
def contrastive(T):
    F, model, x = T.nn.functional, mlp(T, 8, 16, 8), T.randn(8, 8)

    def loss():
        z = F.normalize(model(T.cat([x, x + T.randn_like(x) / 9])), dim=1)
        scores = (z @ z.T / 0.1).masked_fill(T.eye(16).bool(), -1e9)
        return F.cross_entropy(scores, (T.arange(16) + 8) % 16)

    return adam(T, model, loss)


@healthy
def two_towers(T):
    F, towers = T.nn.functional, T.nn.ModuleList([mlp(T, 8, 16, 8), mlp(T, 5, 16, 8)])
    images, texts = T.randn(8, 8), T.randn(8, 5)

    def loss():
        scores = (
            F.cosine_similarity(towers[0](images)[:, None], towers[1](texts)[None], dim=-1) / 0.07
        )
        return -(scores.log_softmax(0) + scores.log_softmax(1)).diagonal().mean()

    return adam(T, towers, loss)


@healthy
def masked_language_model(T):
    text, chosen = T.randint(1, 20, (8, 8)), T.rand(8, 8) < 0.3
    ids = text.masked_fill(chosen & (T.rand(8, 8) < 0.8), 0)
    model = language_model(T, lambda m, h: m.layer(h), layer=encoder(T), pooler=T.nn.Linear(16, 16))
    return next_token(T, model, ids, text.masked_fill(~chosen, -100))


@healthy
def policy_gradient(T):
    model, states, returns = mlp(T, 4, 16, 3), T.randn(20, 4), T.rand(20) * 50

    def loss():
        out = model(states)
        policy = T.distributions.Categorical(logits=out[:, :2])
        advantage = returns - out[:, 2]
        gain = policy.log_prob(policy.sample()) * advantage.detach()
        return -gain.mean() + (advantage**2).mean() - 0.01 * policy.entropy().mean()

    return adam(T, model, loss)


@healthy
def q_learning(T):
    online, target, (x, actions) = mlp(T, 4, 16, 4), mlp(T, 4, 16, 4), batch(T, 16, 4)

    def loss():
        with T.no_grad():
            goal = 1 + 0.9 * target(x.flip(0)).max(1).values
        return T.nn.functional.smooth_l1_loss(online(x).gather(1, actions[:, None])[:, 0], goal)

    return adam(T, online, loss)


@healthy
def layer_scale_and_a_skipped_layer(T):
    model = net(
        T,
        lambda m, x: m.head(x + m.gain * m.inner(x)),
        inner=mlp(T, 8, 16, 8),
        spare=mlp(T, 8, 8),
        gain=T.nn.Parameter(T.full((8,), 1e-6)),
        head=T.nn.Linear(8, 4),
    )
    return classify(T, model, *batch(T, 12, 8))


@healthy
def layer_scale_after_a_stem(T):
    def forward(m, x):
        h = m.stem(x)
        return m.head(m.norm(h + m.gain * m.inner(h)))

    model = net(
        T,
        forward,
        stem=T.nn.Linear(8, 8),
        inner=mlp(T, 8, 16, 8),
        norm=T.nn.LayerNorm(8),
        gain=T.nn.Parameter(T.full((8,), 1e-6)),
        head=T.nn.Linear(8, 4),
    )
    return classify(T, model, *batch(T, 12, 8))


@healthy
def batch_norm_written_out(T):
    def forward(m, x):
        h = m.a(x)
        return m.b(((h - h.mean(0, keepdim=True)) / h.std(0, keepdim=True)).tanh())

    return classify(T, net(T, forward, a=T.nn.Linear(6, 8), b=T.nn.Linear(8, 4)), *batch(T, 12, 6))


@healthy
def time_first(T):
    parts = {"layer": encoder(T, batch_first=False), "places": T.randn(8, 1, 16)}
    model = language_model(T, lambda m, h: m.layer(h + m.places), **parts)
    return next_token(T, model, T.randint(0, 20, (8, 6)), T.randint(0, 20, (8, 6)))


@healthy
def translation_that_copies(T):
    def forward(m, source, so_far):
        state = m.coder(m.embed(source))[1]
        return m.head(m.decoder(m.embed(so_far), state)[0])

    nn, text = T.nn, T.randint(1, 20, (6, 8))
    model = net(
        T,
        forward,
        embed=nn.Embedding(20, 8),
        coder=nn.GRU(8, 8, batch_first=True),
        decoder=nn.GRU(8, 8, batch_first=True),
        head=nn.Linear(8, 20),
    )
    so_far = T.cat([T.zeros(6, 1).long(), text[:, :-1]], 1)
    return train(
        T, model, lambda: nn.functional.cross_entropy(model(text, so_far).transpose(1, 2), text)
    )


@healthy
def graph_network(T):
    links = ((T.rand(12, 12) < 0.3).float() + T.eye(12)) / 4
    model = net(
        T,
        lambda m, x: links @ m.b((links @ m.a(x)).relu()),
        a=T.nn.Linear(6, 8),
        b=T.nn.Linear(8, 4),
    )
    return classify(T, model, *batch(T, 12, 6))


@healthy
def projection_into_attention(T):
    layers = {"project": T.nn.Linear(3, 16), "layer": encoder(T), "head": T.nn.Linear(16, 4)}
    model = net(T, lambda m, x: m.head(m.layer(m.project(x)).mean(1)), **layers)
    return classify(T, model, *batch(T, 8, 8, 3))


@healthy
def autoencoder(T):
    x = T.randn(12, 8)
    return fit(T, T.nn.Sequential(mlp(T, 8, 16, 2), mlp(T, 2, 16, 8)), x, x)


@healthy
def linear_autoencoder(T):
    x = T.randn(12, 8)
    return fit(T, T.nn.Sequential(T.nn.Linear(8, 2), T.nn.Linear(2, 8)), x, x)


@healthy
def focal_loss(T):
    model, (x, y) = mlp(T, 6, 16, 4, last=[T.nn.LogSoftmax(1)]), batch(T, 12, 6)
    return train(
        T, model, lambda: T.nn.functional.nll_loss((1 - model(x).exp()) ** 2 * model(x), y)
    )


@healthy
def experts_of_which_one_gets_nothing(T):
    def forward(m, x):
        out = T.zeros(12, 4)
        for expert, chosen in zip(
            m.experts, [x[:, 0] > 0, x[:, 0] <= 0, x[:, 0] > 99], strict=True
        ):
            out[chosen] = expert(x[chosen])
        return out

    experts = T.nn.ModuleList(mlp(T, 6, 8, 4) for _ in range(3))
    return classify(T, net(T, forward, experts=experts), *batch(T, 12, 6))


@healthy
def soft_targets_and_distillation(T):
    F, model, x, soft = T.nn.functional, mlp(T, 6, 16, 4), T.randn(12, 6), T.randn(12, 4).softmax(1)

    def loss():
        taught = F.kl_div((model(x) / 2).log_softmax(1), soft, reduction="batchmean")
        return taught + F.cross_entropy(model(x), soft)

    return train(T, model, loss)


@healthy
def mixup(T):
    model, (x, y), order = mlp(T, 6, 16, 4), batch(T, 12, 6), T.randperm(12)

    def loss():
        scores, each = model(0.7 * x + 0.3 * x[order]), T.nn.CrossEntropyLoss(label_smoothing=0.1)
        return 0.7 * each(scores, y) + 0.3 * each(scores, y[order])

    return train(T, model, loss)


@healthy
def warm_up(T):
    model = mlp(T, 6, 16, 4)
    optimizer = T.optim.AdamW(model.parameters())
    T.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (step + 1) / 10_000)
    return classify(T, model, *batch(T, 12, 6), optimizer=optimizer)


@healthy
def trained_to_the_end(T):
    model, (x, y) = mlp(T, 6, 32, 4), batch(T, 12, 6)
    optimizer = T.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        T.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return classify(T, model, x, y, optimizer=optimizer)


@healthy
def adversarial_input(T):
    model, (x, y) = mlp(T, 6, 16, 4), batch(T, 12, 6)
    x.requires_grad_()
    with md.record() as run:
        T.nn.functional.cross_entropy(model(x), y).backward()
        with T.no_grad():
            x += 0.3 * x.grad.sign()
    return run


@healthy
def second_order_optimizer(T):
    model, x, y = mlp(T, 3, 8, 1, bend=T.nn.Tanh), T.randn(12, 3), T.randn(12, 1)
    optimizer = T.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        loss = T.nn.functional.mse_loss(model(x), y)
        loss.backward()
        return loss

    with md.record() as run:
        optimizer.step(closure)
    return run
