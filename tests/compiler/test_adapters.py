"""An adapter does on each engine what it does in torch, where it is trained."""

import gc
import json
from contextlib import closing

import numpy as np
import pytest
import torch

import adapters
import families
import tiny
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.compiler.models import locate, open_for_computing
from agentx.compiler.models.adapters import adaptable_modules, read_adapter, write_adapter
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.models.network import load_network
from agentx.runtime.engines import ENGINES, open_model

TOKENS = list(range(300, 340))


def converted(folder, engine, quant="f16"):
    return locate(str(folder), quant, Progress(), engine=engine).converted(Progress())


def logits(model):
    with closing(model.engine(256, model.modes[0])) as engine:
        return engine.feed(TOKENS, range(len(TOKENS))).copy()


def in_torch(network, factors):
    for name, (a, b) in factors.items():
        network.get_submodule(name).weight += torch.from_numpy(b @ a)
    return network(torch.tensor([TOKENS])).logits[0].numpy()


def gap(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def adapter(engine, checkpoint, tmp_path):
    source = Checkpoint(checkpoint)
    write_adapter(engine, source, adapters.factors(engine, source), tmp_path / "adapter")
    return tmp_path / "adapter"


def test_an_engine_computes_with_an_adapter_what_torch_does(kin, tmp_path):
    source = Checkpoint(kin.checkpoint)
    factors = adapters.factors(kin.engine, source)
    write_adapter(kin.engine, source, factors, tmp_path / "adapter")
    network = load_network(source, converted(kin.checkpoint, kin.engine), torch.float32)
    linear = {name for name, module in network.named_modules() if isinstance(module, torch.nn.Linear)}
    assert set(factors) == {name for name in linear if name.startswith("model.layers.")}
    plain = logits(kin.model)
    assert gap(plain, in_torch(network, {})) < 0.01
    with closing(kin.model.with_adapter(tmp_path / "adapter")) as adapted:
        assert gap(logits(adapted), in_torch(network, factors)) < 0.01
        assert gap(logits(adapted), plain) > 0.1
        assert np.array_equal(logits(kin.model), plain)


def test_an_engine_ignores_no_kind_of_module(kin, tmp_path):
    source = Checkpoint(kin.checkpoint)
    plain = logits(kin.model)
    for name, pair in {
        name.split(".", 3)[3]: (name, pair) for name, pair in adapters.factors(kin.engine, source).items()
    }.values():
        write_adapter(kin.engine, source, {name: pair}, tmp_path / "adapter")
        with closing(kin.model.with_adapter(tmp_path / "adapter")) as adapted:
            assert not np.array_equal(logits(adapted), plain), name


def test_an_adapter_reads_back_and_is_always_the_same_bytes(kin, tmp_path):
    source = Checkpoint(kin.checkpoint)
    factors = adapters.factors(kin.engine, source)
    write_adapter(kin.engine, source, factors, tmp_path / "first")
    write_adapter(kin.engine, source, dict(reversed(factors.items())), tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    found = read_adapter(kin.engine, source, tmp_path / "first")
    assert found.keys() == factors.keys()
    for name, pair in factors.items():
        for read, written in zip(found[name], pair, strict=True):
            assert read.dtype == np.float32 and gap(read, written) < 0.01


def test_a_quantised_adapter_has_about_half_the_size_and_the_same_effect(model, checkpoint, tmp_path):
    source = Checkpoint(checkpoint)
    found = []
    for quantised in (False, True):
        path = tmp_path / str(quantised)
        write_adapter("llama.cpp", source, adapters.factors("llama.cpp", source), path, quantised=quantised)
        with closing(model.with_adapter(path)) as adapted:
            found.append((path.stat().st_size, logits(adapted)))
    assert found[1][0] < 0.6 * found[0][0] and gap(found[1][1], found[0][1]) < 0.05


def test_the_network_has_the_rounded_weights(engine, checkpoint, adapter, capfd):
    source = Checkpoint(checkpoint)
    path = converted(checkpoint, engine, "q4_0")
    capfd.readouterr()
    network = load_network(source, path, torch.float32)
    assert capfd.readouterr() == ("", "")
    assert not network.training and not any(each.requires_grad for each in network.parameters())
    with closing(open_model(engine, path, threads=1)) as model:
        rounded = in_torch(network, {})
        assert 3 * gap(logits(model), rounded) < gap(tiny.logits(checkpoint, TOKENS), rounded)
        expected = in_torch(network, read_adapter(engine, source, adapter))
        assert gap(logits(model.with_adapter(adapter)), expected) < 0.02
    assert {each.dtype for each in load_network(source, path, torch.bfloat16).parameters()} == {torch.bfloat16}


@pytest.mark.parametrize("family", ["llama3", "qwen3.5"])
def test_llama_cpp_stands_in_for_mlx_with_its_adapter(family, tmp_path):
    source = Checkpoint(families.checkpoint(tmp_path / family, family))
    factors = adapters.factors("mlx", source)
    write_adapter("mlx", source, factors, tmp_path / "adapter")
    path = converted(source.folder, "mlx", "4bit")
    with closing(open_for_computing("mlx", path, 1, "llama.cpp", Progress())) as model:
        expected = in_torch(load_network(source, path, torch.float32), factors)
        assert gap(logits(model.with_adapter(tmp_path / "adapter")), expected) < 0.01


def test_a_model_and_its_adapters_close_in_any_order(engine, checkpoint, adapter):
    model = open_model(engine, converted(checkpoint, engine), threads=1)
    first, second, third = (model.with_adapter(adapter) for _ in range(3))
    expected = logits(first)
    running = third.engine(256, model.modes[0])
    first.close()
    first.close()
    del third
    gc.collect()
    assert np.array_equal(running.feed(TOKENS, range(len(TOKENS))), expected)
    model.close()
    second.close()
    running.close()


@pytest.mark.parametrize("kept", [0, 10, 200, -100])
def test_a_damaged_adapter_is_a_clear_error(engine, checkpoint, adapter, kept):
    adapter.write_bytes(adapter.read_bytes()[:kept])
    model = open_model(engine, converted(checkpoint, engine), threads=1)
    with closing(model), pytest.raises(InputError, match=f"{adapter}: .* cannot load this adapter"):
        model.with_adapter(adapter)
    with pytest.raises(InputError, match=f"{adapter}: "):
        read_adapter(engine, Checkpoint(checkpoint), adapter)


def test_an_adapter_for_another_model_is_a_clear_error(engine, adapter, tmp_path):
    model = open_model(engine, converted(families.checkpoint(tmp_path / "other", "llama3"), engine), threads=1)
    with closing(model), pytest.raises(InputError, match=r"cannot load this adapter: .*shape"):
        model.with_adapter(adapter)


def test_only_the_layers_linear_modules_take_factors(engine, checkpoint, tmp_path):
    source = Checkpoint(checkpoint)
    assert len(adaptable_modules(engine, source)) == 7 * tiny.LAYERS
    with pytest.raises(InputError, match="has no linear module lm_head"):
        write_adapter(engine, source, {"lm_head": (np.ones((1, 1)), np.ones((1, 1)))}, tmp_path / "adapter")


def test_a_configuration_that_transformers_refuses_is_a_clear_error(tmp_path):
    folder = tiny.checkpoint(tmp_path / "odd", hidden_act="unheard-of")
    with pytest.raises(InputError, match=r"odd: transformers .* cannot train this model: .*unheard-of"):
        load_network(Checkpoint(folder), converted(folder, "llama.cpp"), torch.float32)


def test_a_checkpoint_that_mlx_has_quantised_loads(tmp_path):
    from mlx_lm.utils import load_model, quantize_model, save_model

    folder = families.checkpoint(tmp_path / "packed", "qwen2")
    network, config = quantize_model(*load_model(folder), group_size=32, bits=4)
    (folder / "model.safetensors").unlink()
    save_model(folder, network)
    (folder / "config.json").write_text(json.dumps(config))
    loaded = load_network(Checkpoint(folder), converted(folder, "mlx", None), torch.float32)
    assert gap(in_torch(loaded, {}), families.logits(folder, TOKENS)) < 0.01
