"""Training steps as students get them wrong. With `bad` false, each is its own healthy twin."""

import copy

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

MISTAKES = {}


def mistake(kind, words="", line="", **variants):
    """The first finding is of this kind, says these words, and points at a line with that text."""

    def add(step):
        ((key, values),) = variants.items() or [(None, [None])]
        for number, value in enumerate(values):
            name = f"{step.__name__}-{number}" if key else step.__name__
            MISTAKES[name] = step, {key: value} if key else {}, kind, words, line
        return step

    return add


# The loop.


def in_order(T, calls, model=None, optimizer=None):
    model, (x, y) = model or mlp(T, 6, 16, 4), batch(T, 12, 6)
    optimizer = optimizer or T.optim.SGD(model.parameters(), lr=0.1)
    with md.record() as run:
        for call in calls:
            if call == "f":
                loss = T.nn.functional.cross_entropy(model(x), y)
            elif call == "z":
                optimizer.zero_grad()
            elif call == "0":
                model.zero_grad(set_to_none=False)
            elif call == "b":
                loss.backward()
            else:
                optimizer.step()
    return run


@mistake("loop out of order", "backward() is never", calls=["zfs", "fzs", "zf", "zfszfs"])
def no_backward(T, bad, calls):
    return in_order(T, calls if bad else "zfbs")


@mistake("loop out of order", "no step", "loss.backward()", calls=["zfb", "fbz", "zfbzfb"])
def no_step(T, bad, calls):
    return in_order(T, calls if bad else "fbsz")


@mistake("loop out of order", "wipes", "zero_grad", calls=["fbzs", "fb0s", "zfbzs"])
def cleared_between(T, bad, calls):
    return in_order(T, calls if bad else "zfbfbs")


@mistake("loop out of order", "before backward")
def step_first(T, bad):
    return in_order(T, "zfsb" if bad else "fzbs")


@mistake(("warning", "loop out of order"), "last step's", "optimizer.step()")
def never_cleared(T, bad):
    return in_order(T, "fbsfbs" if bad else "fbs0fbs0")


@mistake("wrong optimizer", other=[lambda T, m: mlp(T, 6, 16, 4), lambda T, m: copy.deepcopy(m)])
def optimizer_of_an_older_model(T, bad, other):
    model = mlp(T, 6, 16, 4)
    optimizer = T.optim.Adam((other(T, model) if bad else model).parameters())
    return in_order(T, "zfbs", model, optimizer)


@mistake("missing from the optimizer", "2.weight")
def head_replaced_after_the_optimizer(T, bad):
    model = mlp(T, 6, 16, 9)
    early = T.optim.Adam(model.parameters())
    model[2] = T.nn.Linear(16, 4)
    return in_order(T, "zfbs", model, early if bad else None)


@mistake("missing from the optimizer", "ModuleList", kind_of=[list, tuple])
def layers_in_a_plain_list(T, bad, kind_of):
    def forward(m, x):
        for layer in m.layers:
            x = layer(x).relu()
        return m.head(x)

    layers = (kind_of if bad else T.nn.ModuleList)([T.nn.Linear(6, 6), T.nn.Linear(6, 6)])
    return in_order(T, "zfbs", net(T, forward, layers=layers, head=T.nn.Linear(6, 4)))


@mistake("missing from the optimizer", "nn.Parameter")
def a_tensor_that_is_no_parameter(T, bad):
    gain = T.ones(4, requires_grad=True) if bad else T.nn.Parameter(T.ones(4))
    return in_order(T, "zfbs", net(T, lambda m, x: m.f(x) * m.gain, f=mlp(T, 6, 8, 4), gain=gain))


@mistake("missing from the optimizer")
def decoder_left_out(T, bad):
    coder, decoder, x = mlp(T, 8, 16, 3), mlp(T, 3, 16, 8), T.randn(12, 8)
    optimizer = T.optim.Adam([*coder.parameters(), *([] if bad else decoder.parameters())])
    return train(T, None, lambda: ((decoder(coder(x)) - x) ** 2).mean(), optimizer=optimizer)


@mistake(
    "no gradient",
    "new tensor",
    wrap=[
        lambda T, loss: T.tensor(loss.item(), requires_grad=True),
        lambda T, loss: loss.detach().requires_grad_(),
        lambda T, loss: T.tensor([loss.item(), loss.item()], requires_grad=True).mean(),
    ],
)
def loss_wrapped(T, bad, wrap):
    model, (x, y) = mlp(T, 6, 16, 4), batch(T, 12, 6)
    keep = wrap if bad else lambda T, loss: T.stack([loss, loss]).mean()
    return train(T, model, lambda: keep(T, T.nn.functional.cross_entropy(model(x), y)))


@mistake("no gradient", "cut by detach", "h.detach()")
def cut_inside(T, bad):
    def forward(m, x):
        h = m.a(x).relu()
        return m.b(h.detach() if bad else h)

    return in_order(T, "zfbs", net(T, forward, a=T.nn.Linear(6, 8), b=T.nn.Linear(8, 4)))


@mistake("no gradient", "plain numbers")
def through_numpy(T, bad):
    def forward(m, x):
        h = m.a(x).relu()
        return m.b(T.tensor(h.detach().numpy()) if bad else h)

    return in_order(T, "zfbs", net(T, forward, a=T.nn.Linear(6, 8), b=T.nn.Linear(8, 4)))


# Leaks.


@mistake("examples leak", "log_softmax", "log_softmax(", size=[12, 4, 2])
def log_softmax_over_the_batch(T, bad, size):
    model, (x, y) = mlp(T, 6, 16, 4), batch(T, size, 6)
    return train(T, model, lambda: T.nn.functional.nll_loss(model(x).log_softmax(1 - bad), y))


@mistake("examples leak", "sum", "e.sum")
def softmax_written_out(T, bad):
    model, (x, y) = mlp(T, 6, 16, 4), batch(T, 12, 6)

    def loss():
        e = model(x).exp()
        p = e / e.sum(1 - bad, keepdim=True)
        return -p[T.arange(12), y].log().mean()

    return train(T, model, loss)


@mistake("examples leak", "batch_first", pool=[lambda h: h.mean(1), lambda h: h[:, 0]])
def encoder_without_batch_first(T, bad, pool):
    layers = {"layer": encoder(T, not bad), "head": T.nn.Linear(16, 4)}
    return classify(T, net(T, lambda m, x: m.head(pool(m.layer(x))), **layers), *batch(T, 6, 5, 16))


@mistake("examples leak", "batch_first", cell=["LSTM", "GRU", "RNN"])
def recurrent_without_batch_first(T, bad, cell):
    layers = {"rnn": getattr(T.nn, cell)(3, 8, batch_first=not bad), "head": T.nn.Linear(8, 4)}
    model = net(T, lambda m, x: m.head(m.rnn(x)[0][:, -1]), **layers)
    return classify(T, model, *batch(T, 7, 7, 3))


@mistake("examples leak", "batch_first")
def language_model_without_batch_first(T, bad):
    model = language_model(T, lambda m, h: m.rnn(h)[0], rnn=T.nn.LSTM(16, 16, batch_first=not bad))
    text = T.randint(0, 20, (6, 9))
    return next_token(T, model, text[:, :-1], text[:, 1:])


@mistake("examples leak", "batch_first")
def tagger_without_batch_first(T, bad):
    parts = {"layer": encoder(T, not bad), "places": T.nn.Parameter(T.randn(8, 16) / 9)}
    model = language_model(T, lambda m, h: m.layer(h + m.places), **parts)
    return next_token(T, model, T.randint(0, 20, (6, 8)), T.randint(0, 20, (6, 8)))


@mistake("examples leak", "transpose", "reshape(", shape=[(6, 5, 3), (8, 4, 3)])
def reshape_to_time_first(T, bad, shape):
    def forward(m, x):
        x = x.reshape(shape[1], shape[0], 3) if bad else x.transpose(0, 1)
        return m.head(m.rnn(x)[0][-1])

    return classify(
        T, net(T, forward, rnn=T.nn.GRU(3, 8), head=T.nn.Linear(8, 4)), *batch(T, *shape)
    )


@mistake("examples leak", "transpose", "view(")
def reshape_of_columns(T, bad):
    W, (x, y) = T.nn.Parameter(T.randn(4, 6) / 3), batch(T, 12, 6)
    model = net(T, lambda m, x: (m.W @ (x.view(6, 12) if bad else x.T)).T, W=W)
    return classify(T, model, x, y)


@mistake("examples leak", "softmax")
def attention_pooling_over_the_batch(T, bad):
    def forward(m, x):
        return m.head((m.score(x).softmax(1 - bad) * x).sum(1))

    return classify(
        T, net(T, forward, score=T.nn.Linear(8, 1), head=T.nn.Linear(8, 4)), *batch(T, 6, 5, 8)
    )


@mistake("examples leak", "norm")
def normalised_along_the_batch(T, bad):
    def forward(m, x):
        return m.b(T.nn.functional.normalize(m.a(x).tanh(), dim=1 - bad))

    return in_order(T, "zfbs", net(T, forward, a=T.nn.Linear(6, 8), b=T.nn.Linear(8, 4)))


@mistake("scrambled axes", "permute", "reshape(")
def reshape_to_channels_first(T, bad):
    def forward(m, x):
        x = x.reshape(-1, 3, 8, 8) if bad else x.permute(0, 3, 1, 2)
        return m.head(m.conv(x).relu().flatten(1))

    model = net(T, forward, conv=T.nn.Conv2d(3, 4, 3), head=T.nn.Linear(144, 4))
    return classify(T, model, *batch(T, 6, 8, 8, 3), lr=0.01)


@mistake("examples leak", "batch_first")
def a_result_for_each_token_without_batch_first(T, bad):
    model = T.nn.Sequential(encoder(T, not bad), T.nn.Linear(16, 1))
    return fit(T, model, T.randn(6, 5, 16), T.randn(6, 5, 1))


@mistake("examples leak", "transpose", "view(")
def both_directions_joined_by_a_view(T, bad):
    def forward(m, x):
        last = m.rnn(x)[1]
        return m.head(last.view(6, 16) if bad else last.transpose(0, 1).reshape(6, 16))

    rnn = T.nn.GRU(3, 8, batch_first=True, bidirectional=True)
    return classify(T, net(T, forward, rnn=rnn, head=T.nn.Linear(16, 4)), *batch(T, 6, 5, 3))


# The answer.


@mistake("sees the answer", "mean")
def context_from_the_whole_text(T, bad):
    model = language_model(T, lambda m, h: (h + (h.mean(1, True) if bad else h.cumsum(1))).tanh())
    text = T.randint(0, 20, (6, 9))
    return next_token(T, model, text[:, :-1], text[:, 1:])


@mistake("sees the answer", "causal", mask=[None, 2, "lower"])
def no_causal_mask(T, bad, mask):
    hide = T.ones(8, 8).triu(1).bool()
    if bad:
        hide = mask and (hide.T if mask == "lower" else T.ones(8, 8).triu(mask).bool())
    model = language_model(T, lambda m, h: m.layer(h, src_mask=hide), layer=encoder(T))
    text = T.randint(0, 20, (6, 9))
    return next_token(T, model, text[:, :-1], text[:, 1:])


@mistake("sees the answer", "causal", "softmax", size=[1, 6])
def masked_after_the_softmax(T, bad, size):
    def attend(m, h):
        scores, seen = m.q(h) @ m.k(h).transpose(1, 2) / 4, T.ones(12, 12).tril()
        scores = scores if bad else scores.masked_fill(seen == 0, float("-inf"))
        return h + (scores.softmax(-1) * seen) @ h

    text = T.randint(0, 20, (size, 13))
    model = language_model(T, attend, q=T.nn.Linear(16, 16), k=T.nn.Linear(16, 16))
    return next_token(T, model, text[:, :-1], text[:, 1:])


@mistake(
    "sees the answer", "Shift", cuts=["x, x", "logits[:-1], x[:-1]", "logits[1:], x[1:]", "back"]
)
def targets_not_shifted(T, bad, cuts):
    model = language_model(T, lambda m, h: m.rnn(h)[0], rnn=T.nn.GRU(16, 16, batch_first=True))
    text, early, late = T.randint(0, 20, (6, 9)), slice(None, -1), slice(1, None)
    wrong = {
        "x, x": (slice(None),) * 2,
        "logits[:-1], x[:-1]": (early, early),
        "back": (late, early),
    }
    ours, theirs = wrong.get(cuts, (late, late)) if bad else (early, late)
    loss = T.nn.functional.cross_entropy
    return train(T, model, lambda: loss(model(text)[:, ours].transpose(1, 2), text[:, theirs]))


@mistake("sees the answer", "conv")
def convolution_padded_on_both_sides(T, bad):
    def middle(m, h):
        padded = T.nn.functional.pad(h.transpose(1, 2), (1, 1) if bad else (2, 0))
        return m.conv(padded).relu().transpose(1, 2)

    text = T.randint(0, 20, (6, 9))
    return next_token(
        T, language_model(T, middle, conv=T.nn.Conv1d(16, 16, 3)), text[:, :-1], text[:, 1:]
    )


@mistake("sees the answer", "one direction")
def bidirectional_language_model(T, bad):
    rnn, text = T.nn.LSTM(16, 8 if bad else 16, bidirectional=bad), T.randint(0, 20, (9, 6))
    return next_token(T, language_model(T, lambda m, h: m.rnn(h)[0], rnn=rnn), text[:-1], text[1:])


@mistake("sees the answer", "mask token")
def masked_model_that_masks_nothing(T, bad):
    text, chosen = T.randint(1, 20, (8, 8)), T.rand(8, 8) < 0.25
    model = language_model(T, lambda m, h: m.layer(h), layer=encoder(T))
    ids = text if bad else text.masked_fill(chosen, 0)
    return next_token(T, model, ids, text.masked_fill(~chosen, -100))


# The loss's input.
WRONG_INPUT = "wrong input to the loss"


@mistake(WRONG_INPUT, "log_softmax", form=["nll", "picked", "gathered", "kl", "one-hot"])
def raw_scores_as_log_probabilities(T, bad, form):
    F, (x, y) = T.nn.functional, batch(T, 12, 6)
    model, soft = (
        mlp(T, 6, 16, 4, last=[] if bad else [T.nn.LogSoftmax(1)]),
        T.randn(12, 4).softmax(1),
    )
    losses = {
        "nll": lambda: F.nll_loss(model(x), y),
        "picked": lambda: -model(x)[T.arange(12), y].mean(),
        "gathered": lambda: -model(x).gather(1, y[:, None]).mean(),
        "one-hot": lambda: -(F.one_hot(y, 4) * model(x)).sum(1).mean(),
        "kl": lambda: F.kl_div(model(x), soft, reduction="batchmean"),
    }
    return train(T, model, losses[form])


@mistake(
    WRONG_INPUT, "from 0 to 1", form=[(0, 255, None), (-1, 1, None), (1, 2, None), (0, 255, 2.0)]
)
def yes_and_no_as_other_numbers(T, bad, form):
    no, yes, weight = form if bad else (0, 1, form[2])
    model, (x, y) = mlp(T, 6, 16, 1), batch(T, 12, 6, classes=2)
    loss = T.nn.BCEWithLogitsLoss(pos_weight=weight and T.tensor([weight]))
    return train(T, model, lambda: loss(model(x)[:, 0], (no + y * (yes - no)).float()))


@mistake(WRONG_INPUT, "lie outside", last=["Sigmoid", "Tanh", "ReLU", "Softplus"])
def targets_out_of_reach(T, bad, last):
    model = mlp(T, 6, 16, 3, last=[getattr(T.nn, last)()])
    return fit(T, model, T.randn(16, 6), 3 * T.randn(16, 3) if bad else T.rand(16, 3))


@mistake(WRONG_INPUT, "lie outside", loss=[lambda e: (e**2).mean(), lambda e: e.abs().mean()])
def sigmoid_decoder_for_standardised_pixels(T, bad, loss):
    model, x = mlp(T, 8, 16, 8), T.rand(16, 8) * 2 - 1
    return train(T, model, lambda: loss((model(x).sigmoid() * (2 - bad) - (1 - bad)) - x))


@mistake(WRONG_INPUT, "raw scores", last=["ReLU", "Sigmoid", "Tanh", "GELU"])
def activation_on_the_logits(T, bad, last):
    return classify(T, mlp(T, 6, 16, 4, last=[getattr(T.nn, last)()] * bad), *batch(T, 12, 6))


@mistake(
    WRONG_INPUT,
    "raw scores",
    last=[lambda nn: [nn.ReLU(), nn.Dropout()], lambda nn: [nn.Softmax(1)]],
)
def activation_before_log_softmax(T, bad, last):
    model, (x, y) = mlp(T, 6, 16, 4, last=last(T.nn) * bad), batch(T, 12, 6)
    return train(T, model, lambda: T.nn.functional.nll_loss(model(x).log_softmax(1), y))


@mistake(("warning", WRONG_INPUT), "softmax")
def softmax_twice(T, bad):
    return classify(T, mlp(T, 6, 16, 4, last=[T.nn.Softmax(1)] * bad), *batch(T, 12, 6))


@mistake("warning", "broadcast")
def column_against_row(T, bad):
    model, x, y = mlp(T, 6, 16, 1), T.randn(12, 6), T.randn(12)
    return train(T, model, lambda: ((model(x) - (y if bad else y[:, None])) ** 2).mean())


# Nothing can learn.


@mistake("zero gradient", "relu")
def dead_output(T, bad):
    model = mlp(T, 6, 16, 1, last=[T.nn.ReLU()])
    T.nn.init.constant_(model[2].bias, -3 if bad else 1)
    return fit(T, model, T.randn(12, 6), T.rand(12, 1))


@mistake("zero gradient", "axis of one")
def softmax_of_one_score(T, bad):
    model = mlp(T, 6, 16, 1, last=[T.nn.Softmax(1) if bad else T.nn.Sigmoid()])
    return fit(T, model, T.randn(12, 6), T.rand(12, 1))


@mistake("equal units", value=[0.0, 0.1, 1.0])
def all_weights_alike(T, bad, value):
    model = mlp(T, 6, 16, 16, 4)
    for layer in model[::2]:
        T.nn.init.constant_(layer.weight if bad else layer.bias, value)
    return classify(T, model, *batch(T, 12, 6))


def by_hand(T, weights, loss_of, lr=0.1):
    with md.record() as run:
        loss_of().backward()
        with T.no_grad():
            for w in weights:
                w -= lr * w.grad
                w.grad = None
    return run


@mistake("equal units")
def zeros_by_hand(T, bad):
    W1, W2 = ((T.randn(*s) * (0 if bad else 0.3)).requires_grad_() for s in [(6, 9), (9, 4)])
    x, y = batch(T, 12, 6)
    return by_hand(T, [W1, W2], lambda: T.nn.functional.cross_entropy((x @ W1).sigmoid() @ W2, y))


@mistake("no activation", sizes=[(6, 16, 4), (2, 16, 16, 4), (30, 3, 4)])
def linear_on_linear(T, bad, sizes):
    model = mlp(T, *sizes, bend=T.nn.Dropout if bad else T.nn.Tanh)
    return classify(T, model, *batch(T, 12, sizes[0]))


@mistake("no activation", "", "m.c(")
def activation_thrown_away(T, bad):
    def forward(m, x):
        h = m.b(m.a(x).relu())
        bent = h.relu()
        return m.c(h if bad else bent)

    a, b, c = mlp(T, 6, 16, 16, 4)[::2]
    return classify(T, net(T, forward, a=a, b=b, c=c), *batch(T, 12, 6))


@mistake("dead units")
def dead_hidden_layer(T, bad):
    model = mlp(T, 6, 16, 4)
    T.nn.init.constant_(model[0].bias, -9 * bad)
    return classify(T, model, *batch(T, 12, 6))


# Scale.


@mistake("input scale", "column 2", factor=[50_000, 300, 1e-5])
def one_column_in_other_units(T, bad, factor):
    x, y = batch(T, 16, 6)
    x[:, 2] *= factor if bad else 1
    return classify(T, mlp(T, 6, 16, 4), x, y)


@mistake("input scale", "channel", factor=[255, 1 / 255])
def pixels_not_divided_once(T, bad, factor):
    nn = T.nn
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 4))
    return classify(T, model, T.rand(8, 1, 8, 8) * (factor if bad else 1), T.randint(0, 4, (8,)))


@mistake("target scale")
def prices_as_targets(T, bad):
    return fit(T, mlp(T, 6, 16, 1), T.randn(16, 6), (2 + T.rand(16, 1)) * (1e5 if bad else 1))


@mistake("loss too high", "guessing", classes=[2, 27])
def weights_from_randn(T, bad, classes):
    model = mlp(T, 30, 200, classes, bend=T.nn.Tanh)
    T.nn.init.normal_(model[2].weight, std=4 if bad else 0.01)
    return classify(T, model, *batch(T, 32, 30, classes=classes))


@mistake("rate too low", "1e-7", "step()", name=["SGD", "Adam", "RMSprop"])
def tiny_rate(T, bad, name):
    model = mlp(T, 6, 16, 4)
    optimizer = getattr(T.optim, name)(model.parameters(), lr=1e-7 if bad else 1e-4)
    return classify(T, model, *batch(T, 12, 6), optimizer=optimizer)


@mistake("rate too high", "raises the loss", form=[("SGD", 30, 1), ("Adam", 1, 1), ("SGD", 5, 12)])
def huge_rate(T, bad, form):
    (name, lr, steps), model = form, mlp(T, 6, 32, 1)
    optimizer = getattr(T.optim, name)(model.parameters(), lr=lr if bad else 0.01)
    return fit(T, model, T.randn(16, 6), T.randn(16, 1), optimizer=optimizer, steps=steps)


@mistake("step goes uphill")
def gradient_added(T, bad):
    w, x, y = T.zeros(3, requires_grad=True), T.randn(16, 3), T.randn(16)
    return by_hand(T, [w], lambda: ((x @ w - y) ** 2).mean(), -0.1 if bad else 0.1)


# Modes.


def evaluate(T, model):
    x, y = batch(T, 12, 6)
    with md.record() as run, T.no_grad():
        scores = model(x)
        T.nn.functional.cross_entropy(scores, y)
        (scores.argmax(1) == y).float().mean()
    return run


@mistake(
    "wrong mode",
    "eval",
    noise=[
        lambda T, h, on: T.nn.functional.dropout(h, 0.5, training=on),
        lambda T, h, on: T.nn.Dropout(0.5).train(on)(h),
        lambda T, h, on: h + 0.1 * T.randn_like(h) if on else h,
        lambda T, h, on: h * (T.rand(h.shape) > 0.5) * 2 if on else h,
    ],
)
def random_in_eval(T, bad, noise):
    def forward(m, x):
        return m.b(noise(T, m.a(x).relu(), bad or m.training))

    return evaluate(T, net(T, forward, a=T.nn.Linear(6, 8), b=T.nn.Linear(8, 4)).eval())


@mistake(
    "wrong mode", "model.eval()", layer=[lambda nn: nn.BatchNorm1d(8), lambda nn: nn.Dropout()]
)
def evaluated_in_train_mode(T, bad, layer):
    model = T.nn.Sequential(T.nn.Linear(6, 8), layer(T.nn), T.nn.ReLU(), T.nn.Linear(8, 4))
    return evaluate(T, model.train(bad))


# NaN.


@mistake("not finite", "first made", "x.std(0)")
def constant_column_standardised(T, bad):
    model, (x, y) = mlp(T, 6, 16, 4), batch(T, 12, 6)
    x[:, 3] = 1

    def loss():
        z = (x - x.mean(0)) / (x.std(0) + (0 if bad else 1e-6))
        return T.nn.functional.cross_entropy(model(z), y)

    return train(T, model, loss)


@mistake("not finite", "sqrt first made", "sqrt()")
def nan_in_frozen_layers(T, bad):
    def forward(m, x):
        h = (m.a(x) if bad else m.a(x).abs()).sqrt()
        return m.b(h)

    model = net(T, forward, a=T.nn.Linear(6, 8).requires_grad_(False), b=T.nn.Linear(8, 4))
    return classify(T, model, *batch(T, 12, 6))
