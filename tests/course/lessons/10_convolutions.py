CLAIMS = """
assert looped.shape == (1, 26, 26) and np.allclose(looped, found[0], atol=1e-5)
assert found[0, 0, 20, :13].max() > 1 and found[0, 0, 20, 13:].min() < -1
assert convolve_with_loops(np.ones((1, 3, 3)), edge[None, None].numpy()) == 0
F.conv2d(image, weights).sum().backward()
assert image.grad[0, 0, 0, 0] == 1 and image.grad[0, 0, 1, 1] == image.grad.max() == 4
assert columns[:, 0].tolist() == [1, 0, 0, 1]
assert np.allclose(by_loops(), by_product(), atol=1e-5)
assert accuracy > 0.8
assert sum(p.numel() for p in model[0].parameters()) == 208
assert 4.9e6 < photo.numel() * fired.numel() < 5e6
assert saliency[pixels[0, 0] == 0].max() > saliency.max() / 4
"""
WRONG = {
    "conv-places": """
def places(pixels, size, stride, padding):
    return (pixels + padding - size) // stride + 1
""",
    "conv-columns": """
def to_columns(image, size):
    seen = np.lib.stride_tricks.sliding_window_view(image, (size, size), axis=(1, 2))
    return seen.reshape(-1, size * size).T
""",
    "conv-cover": """
def fall(model, image, label, row, column, size):
    before = model(image[None])[0, label]
    image[:, row : row + size, column : column + size] = 0
    return before - model(image[None])[0, label]
""",
}
