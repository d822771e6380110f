NEEDS = ["distilgpt2"]
CLAIMS = """
assert sum(p.numel() for p in model.parameters()) == 81_912_576
assert model.tokens.weight.shape == (50_257, 768) and model.context == 1024
assert len(model.blocks) == 6 and model.blocks[0].attention.heads == 12
assert len(ids) == 10 and [tokenizer.decode([i]) for i in ids[1:4]] == [" E", "iff", "el"]
assert tokenizer.decode([winner]) == " London" and london @ last < 0
assert (last_looks.argmax(1) == 0).sum() == 11 and abs(last_looks[:, 0].mean() - 2 / 3) < 0.02
assert [pieces[1 + last_looks[head, 1:].argmax().item()] for head in (0, 2)] == [" city", "el"]
assert last_looks[8, 0] < 0.01 and last_looks[8, 5:].sum() > 0.8
assert tokenizer.decode(tokens) == "日本語" and len(tokens) > 3
show_next("From $5 to $6^^ in 日本語")
assert generate(model, ids, 1, temperature=0)[-1] == winner
"""
WRONG = {}
