import pytest

import minidl as md
from minidl.course.llama import Llama, generate


@pytest.fixture
def model():
    md.manual_seed(0)
    model = Llama(vocabulary=11, width=24, heads=3, depth=2)
    model.tokens.weight.data *= 50  # so that the scores differ clearly
    return model


def test_it_gives_the_scores_of_the_llama_in_transformers(model):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = dict(hidden_size=24, intermediate_size=64, num_attention_heads=3, num_hidden_layers=2)
    config = transformers.LlamaConfig(vocab_size=11, **sizes)
    weights = {"model.norm": model.norm.weight}
    weights["model.embed_tokens"] = weights["lm_head"] = model.tokens.weight
    for i, block in enumerate(model.blocks):
        names = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]
        parts = dict(zip(names, block.attention.qkv.weight.chunk(3), strict=True)) | {
            "self_attn.o_proj": block.attention.mix.weight,
            "mlp.gate_proj": block.swiglu.gate.weight,
            "mlp.up_proj": block.swiglu.widen.weight,
            "mlp.down_proj": block.swiglu.narrow.weight,
            "input_layernorm": block.norm1.weight,
            "post_attention_layernorm": block.norm2.weight,
        }
        weights |= {f"model.layers.{i}.{name}": weight for name, weight in parts.items()}
    theirs = transformers.LlamaForCausalLM(config)
    theirs.load_state_dict({f"{n}.weight": torch.tensor(w.tolist()) for n, w in weights.items()})

    ids = md.randint(0, 11, (2, 9))
    wanted = theirs(torch.tensor(ids.tolist())).logits
    assert md.allclose(model(ids), md.tensor(wanted.tolist()), atol=1e-4)


@pytest.mark.parametrize("lengths", [[1] * 7, [4, 1, 2], [7]])
def test_reading_in_pieces_with_a_cache_gives_the_same_scores(model, lengths):
    ids, caches = md.randint(0, 11, (2, 7)), model.new_caches()
    pieces = [model(piece, caches) for piece in ids.split(lengths, dim=1)]
    assert md.allclose(md.concat(pieces, dim=1), model(ids), atol=1e-4)


def test_it_writes_what_it_would_without_a_cache(model):
    md.manual_seed(1)
    written = generate(model, [1, 2, 3], 12, temperature=8)
    md.manual_seed(1)
    ids = [1, 2, 3]
    for _ in range(12):
        ids.append(int(md.multinomial((model(md.tensor([ids]))[0, -1] / 8).softmax(0), 1)))
    assert written == ids and len(set(ids[3:])) > 2


def test_bad_sizes_are_refused(model):
    with pytest.raises(ValueError, match="in pairs"):
        Llama(vocabulary=5, width=6, heads=2, depth=1)
    with pytest.raises(ValueError, match="1 or more tokens"):
        generate(model, [], 3)
    with pytest.raises(ValueError, match="temperature"):
        generate(model, [1], 3, temperature=-1)


def test_a_recording_has_the_names_in_its_source(model):
    run = md.record(model.blocks[0].swiglu, md.randn(1, 24))
    assert md.equal(run.value("passed"), run.value("opening") * run.value("widen"))
