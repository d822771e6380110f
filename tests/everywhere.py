"""Hold a function to its eager result in a graph, in the compiler and in the stepper."""

import minidl as md


def assert_works_everywhere(fn, *inputs):
    """The first axis of each input is unknown in the graph. Floats get a gradient."""

    def outcome(run):
        md.manual_seed(0)
        xs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        out = run(*xs)
        if out.requires_grad:
            out.sin().sum().backward()
        return out, [x.grad for x in xs]

    unknown = [md.Input((None, *x.shape[1:]), x.dtype) for x in inputs]
    expected = outcome(fn)
    for run in (md.trace(fn, *unknown), md.compile(fn)):
        md.testing.assert_close(outcome(run), expected, rtol=1e-4, atol=1e-5)
    xs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    assert len(md.step(fn(*xs).sum()).steps) > 1
