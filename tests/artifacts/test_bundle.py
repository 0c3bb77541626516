import hashlib
import json
import os
import shutil

import pytest
from safetensors.numpy import load_file

import tiny
from agentx.artifacts.bundle.reader import Bundle, blob_path
from agentx.artifacts.errors import BundleError
from agentx.artifacts.progress import Progress
from agentx.compiler import models
from agentx.runtime import load
from agentx.runtime.engines import open_model
from agentx.runtime.planner.loading import open_planner


def edit_manifest(root, change):
    manifest = json.loads((root / "manifest.json").read_text())
    change(manifest)
    (root / "manifest.json").write_text(json.dumps(manifest))


def test_a_bundle_reads_with_json_sha256_and_safetensors_alone(bundle):
    data = (bundle / "manifest.json").read_bytes()
    assert Bundle(bundle).id == f"sha256:{hashlib.sha256(data).hexdigest()}"
    blobs = {path.name: path for path in (bundle / "blobs/sha256").iterdir()}
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() == name for name, path in blobs.items())
    assert all(name in data.decode() for name in blobs)
    for prefix in json.loads(data)["layout"]["prefixes"]:
        piece = load_file(blobs[prefix["kv"]["digest"].removeprefix("sha256:")])
        assert piece["tokens"].shape == (prefix["tokens"],)
        assert piece["keys"].shape == (tiny.LAYERS, prefix["tokens"], 32)
        assert piece["values"].shape == (tiny.LAYERS, 32, prefix["tokens"])


def test_a_cut_blob_is_named(copy):
    path = blob_path(copy, Bundle(copy).manifest.layout.prefixes[1].kv)
    os.truncate(path, 100)
    with pytest.raises(BundleError, match=f"KV of prefix 1 blob .*{path.name}.* has 100 bytes"):
        load(copy)


def test_a_blob_that_changes_after_its_check_is_checked_again(copy):
    load(copy).close()
    with blob_path(copy, Bundle(copy).manifest.selector).open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\x55")
    with pytest.raises(BundleError, match=r"selector blob .* does not match its digest"):
        load(copy)


@pytest.mark.parametrize("filled", [0, 0.5, 1])
def test_an_agent_plans_the_same_while_its_blobs_are_rewritten(spliced, tmp_path, filled):
    device = shutil.copytree(spliced, tmp_path / "device", copy_function=shutil.copyfile)
    with load(device, threads=1) as agent:
        before = agent.plan("call Gus").calls
        for path in (device / "blobs/sha256").iterdir():
            path.write_bytes(bytes(int(filled * path.stat().st_size)))
        assert agent.plan("call Gus").calls == before


def test_kv_that_was_damaged_before_the_start_is_named(copy):
    path = blob_path(copy, Bundle(copy).manifest.layout.prefixes[0].kv)
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(BundleError, match=r"KV of prefix 0 blob .* does not match its digest"):
        load(copy).plan("call Gus")


def test_a_model_that_is_written_while_it_loads_is_refused(copy):
    def open_and_cut(engine, path, threads, trained):
        model = open_model(engine, path, threads)
        os.truncate(path, 100)
        return model

    with pytest.raises(BundleError, match=r"model blob .* changed while it was read"):
        open_planner(copy, threads=1, opener=open_and_cut)


def test_a_missing_model_is_named(copy):
    blob_path(copy, Bundle(copy).manifest.model).unlink()
    with pytest.raises(BundleError, match=r"model blob .* is missing"):
        load(copy)


@pytest.fixture
def other_weights(tmp_path):
    return models.locate(str(tiny.checkpoint(tmp_path / "other", seed=1)), "f16", Progress()).converted(Progress())


def test_other_weights_in_the_models_place_are_refused(copy, other_weights):
    shutil.copyfile(other_weights, blob_path(copy, Bundle(copy).manifest.model))
    with pytest.raises(BundleError, match="other weights"):
        load(copy)


@pytest.mark.parametrize("fingerprint_too", [False, True])
def test_other_weights_are_refused_though_the_manifest_names_them(copy, other_weights, fingerprint_too):
    name = hashlib.sha256(other_weights.read_bytes()).hexdigest()
    shutil.copyfile(other_weights, copy / "blobs/sha256" / name)
    edit_manifest(copy, lambda m: m.update(model={"digest": f"sha256:{name}", "size": other_weights.stat().st_size}))
    if fingerprint_too:
        edit_manifest(copy, lambda m: m["fingerprint"].update(weights=f"sha256:{name}"))
    with pytest.raises(BundleError, match="other weights"):
        load(copy).plan("call Ada")


def test_a_newer_format_says_to_upgrade(copy):
    edit_manifest(copy, lambda m: m.update(version=99, layout="of another shape"))
    with pytest.raises(BundleError, match=r"format version 99.*Upgrade agentx"):
        load(copy)


def test_fields_from_a_later_release_are_ignored(copy):
    edit_manifest(copy, lambda m: m.update(novelty=[1]))
    assert load(copy).plan("call Ada").calls


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.pop("wording"),
        lambda m: m["model"].update(digest="sha256:../../../outside"),
        lambda m: m["layout"]["prefixes"][1].update(parent=1),
    ],
)
def test_a_damaged_manifest_is_refused(copy, change):
    edit_manifest(copy, change)
    with pytest.raises(BundleError, match=r"manifest\.json: damaged"):
        load(copy)


def test_a_folder_that_is_no_bundle_says_so(tmp_path):
    with pytest.raises(BundleError, match="not a bundle"):
        load(tmp_path)
    with pytest.raises(BundleError, match="no such bundle"):
        load(tmp_path / "absent")
