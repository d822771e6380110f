"""The two MLPs in autograd and MyGrad, the other NumPy libraries that learners meet."""

import numpy as np
from workloads import RATE, mlp_problem


def _scores(weights, x, activation):
    for layer, (W, b) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        x = (activation(x) if layer else x) @ W.T + b
    return x


def autograd(name, scale):
    import autograd.numpy as anp
    from autograd import value_and_grad

    weights, x, y = mlp_problem(name, scale)

    @value_and_grad
    def loss_of(weights):
        if name == "tiny":
            return anp.mean((_scores(weights, x, anp.tanh) - y) ** 2)
        scores = _scores(weights, x, lambda h: h * (h > 0))
        scores = scores - anp.max(scores, axis=1, keepdims=True)
        return anp.mean(anp.log(anp.sum(anp.exp(scores), axis=1)) - scores[np.arange(len(y)), y])

    def step():
        loss, grads = loss_of(weights)
        for weight, grad in zip(weights, grads, strict=True):
            weight -= RATE * grad
        return loss

    return step


def mygrad(name, scale):
    import mygrad as mg
    from mygrad.nnet import relu, softmax_crossentropy

    mg.turn_memory_guarding_off()  # its documented setting for speed
    arrays, x, y = mlp_problem(name, scale)
    weights = [mg.tensor(array) for array in arrays]

    def step():
        if name == "tiny":
            loss = mg.mean((_scores(weights, x, mg.tanh) - y) ** 2)
        else:
            loss = softmax_crossentropy(_scores(weights, x, relu), y)
        loss.backward()
        for weight in weights:
            weight.data -= RATE * weight.grad
        return loss

    return step
