"""`noisework export` and `noisework import`."""

import contextlib
import hashlib
import json
import zipfile

import numpy as np
import pytest

import noisework as nw
from noisework import cli
from noisework.cache import lookup, store
from tests.support.projects import ROOT, TINY, Project

SMOKE = {"scale": "smoke", "device": "cpu"}


def run_command(project, *words):
    with contextlib.chdir(project.directory):
        lookup.clear_caches()
        cli.main(list(map(str, words)))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("source"), SMOKE)
    project.compute()
    run_command(project, "export", "runs.zip")
    return project


@pytest.fixture
def target(source, tmp_path):
    project = Project(tmp_path / "target", SMOKE)
    run_command(project, "import", source.directory / "runs.zip")
    return project


def list_recomputed(project, before):
    return {name for name, time in project.get_manifest_mtimes().items() if before.get(name) != time}


def test_runs_without_weights_give_the_same_paper_and_train_nothing(source, target):
    names = zipfile.ZipFile(source.directory / "runs.zip").namelist()
    assert not [name for name in names if name.endswith((".safetensors", "/data.npz"))]
    before = target.get_manifest_mtimes()
    results = target.compute()
    assert target.read_tables() == source.read_tables()
    for name in ("claims.csv", "replication.csv"):
        assert (results / name).read_bytes() == (source.directory / "results/smoke" / name).read_bytes()
    reports = {name for stage in ("tables", "figures", "manuscript") for name in target.read_manifests(stage)}
    assert list_recomputed(target, before) == reports


def test_keep_migrates_the_runs_of_every_stage_from_format_2(target):
    for file in target.directory.glob("results/store/*/*/manifest.json"):
        manifest = json.loads(file.read_text())
        del manifest["key"], manifest["dependencies"]
        file.write_text(json.dumps({**manifest, "format": 2, "code": {}}))
    run_command(target, "keep", "--reason", "an upgrade")
    runs = target.plan()[1].runs.values()
    remaining = {run.stage for run in runs if not store.is_current(target.directory / store.STORE / run.id)}
    assert remaining == {"tables", "figures", "manuscript", "paper"}


def test_one_more_seed_trains_only_that_seed(target):
    target.configure({"studies": ["corruption"], "corruption": {"seeds": 3}})
    before = target.get_manifest_mtimes()
    target.snakemake("experiments")
    recomputed = list_recomputed(target, before)
    assert [name.rpartition("-")[0] for name in recomputed if "seed2" not in name] == ["mnist_sample"]
    assert len(recomputed & target.read_manifests("train").keys()) == 4


def test_a_network_is_trained_again_only_for_a_run_that_reads_its_weights(target, capsys):
    target.configure({**TINY, "corruption": {**TINY["corruption"], "passes": 3}})
    run_command(target, "status")
    reasons = [line for line in capsys.readouterr().out.splitlines() if "imported without" in line]
    assert [line.split()[2].partition("/")[0] for line in reasons] == ["download", "train"]
    target.snakemake("experiments")
    assert len(list(target.directory.glob("results/store/train/*/network.safetensors"))) == 1


def test_weights_can_be_added_later(source, target, tmp_path):
    directory = next(target.directory.glob("results/store/train/*"))
    with pytest.raises(ValueError, match=r"imported without network\.safetensors"):
        _ = nw.load_run(directory).model
    run_command(source, "export", tmp_path / "weights.zip", directory.name, "--weights")
    run_command(target, "import", tmp_path / "weights.zip")
    original = nw.load_run(source.directory / store.STORE / "train" / directory.name).model.state_dict()
    assert all(tensor.equal(original[name]) for name, tensor in nw.load_run(directory).model.state_dict().items())


def test_an_archive_is_reproducible_and_names_no_local_path(source, target, tmp_path):
    run_command(target, "export", tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == (source.directory / "runs.zip").read_bytes()
    archive = zipfile.ZipFile(tmp_path / "again.zip")
    assert not [name for name in archive.namelist() if b"/usr/share/datasets" in archive.read(name)]
    with pytest.raises(SystemExit, match="exists"):
        run_command(target, "export", tmp_path / "again.zip")


def test_a_finished_run_with_other_results_is_never_replaced(source, target, capsys):
    manifest_file = next(target.directory.glob("results/store/train/*/manifest.json"))
    manifest = json.loads(manifest_file.read_text())
    manifest["files"]["results.npz"]["sha256"] = "0" * 64
    manifest_file.write_text(json.dumps(manifest))
    before = target.get_manifest_mtimes()
    run_command(target, "import", source.directory / "runs.zip")
    assert target.get_manifest_mtimes() == before
    assert "own version of 1 run" in capsys.readouterr().out


def rewrite_manifest(members, edit):
    """Edit one manifest and update the index, so that only the edit can cause a refusal."""
    index = json.loads(members["index.json"])
    run_id = next(run_id for run_id in index["runs"] if run_id.startswith("train/"))
    manifest = json.loads(members[f"{run_id}/manifest.json"])
    edit(run_id, manifest, index)
    members[f"{run_id}/manifest.json"] = json.dumps(manifest).encode()
    index["runs"][run_id] = hashlib.sha256(members[f"{run_id}/manifest.json"]).hexdigest()
    members["index.json"] = json.dumps(index).encode()


def add_output(members, name):
    def edit(run_id, manifest, _):
        manifest["files"][name] = {"bytes": 1, "sha256": hashlib.sha256(b"x").hexdigest()}
        members[f"{run_id}/{name}"] = b"x"

    rewrite_manifest(members, edit)


def find_member(members, suffix):
    return [name for name in members if name.endswith(suffix)][-1]


def reverse_member(members, suffix):
    members[find_member(members, suffix)] = members[find_member(members, suffix)][::-1]


FAULTS = {
    "changed output": (lambda members: reverse_member(members, "results.npz"), "checksum"),
    "changed manifest": (lambda members: reverse_member(members, "manifest.json"), "checksum"),
    "missing output": (lambda members: members.pop(find_member(members, "results.npz")), "no item named"),
    "missing index": (lambda members: members.pop("index.json"), "index.json"),
    "unlisted member": (lambda members: members.update({"../escaped": b"x"}), "none of its runs"),
    "relative output": (lambda members: add_output(members, "../../../../../escaped"), "not allowed"),
    "absolute output": (lambda members: add_output(members, "/escaped"), "not allowed"),
    "hidden output": (lambda members: add_output(members, ".job.json"), "not allowed"),
    "relative parent": (
        lambda members: rewrite_manifest(members, lambda _, manifest, __: manifest["parents"].update(data="../..")),
        "not allowed",
    ),
    "relative run": (
        lambda members: rewrite_manifest(members, lambda *edited: edited[2]["runs"].update({"../a-" + "0" * 12: ""})),
        "not allowed",
    ),
    "later format": (lambda members: rewrite_manifest(members, lambda *edited: edited[2].update(format=2)), "upgrade"),
}


def assert_refused(tmp_path, message):
    project = Project(tmp_path / "project")
    with pytest.raises(SystemExit, match=message):
        run_command(project, "import", tmp_path / "bad.zip")
    assert not list(project.directory.glob("results/store/*"))
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_archive_changes_nothing(source, tmp_path, fault):
    with zipfile.ZipFile(source.directory / "runs.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    damage, message = FAULTS[fault]
    damage(members)
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert_refused(tmp_path, message)


@pytest.mark.parametrize("seed", range(4))
def test_a_truncated_or_overwritten_archive_is_refused(source, tmp_path, seed):
    content = (source.directory / "runs.zip").read_bytes()
    offset = np.random.default_rng(seed).integers(len(content) - 200)
    (tmp_path / "bad.zip").write_bytes(content[:offset] + (b"\xff" * 200 + content[offset + 200 :]) * (seed % 2))
    assert_refused(tmp_path, "is damaged")


def test_the_committed_archives_import_and_are_kept_at_the_standard_scale(tmp_path):
    studies = ["corruption", "dropproject", "label_noise"]
    project = Project(tmp_path, {"scale": "standard", "studies": studies, "label_noise": {"compare": []}})
    run_command(project, "import", *(ROOT / "results/reference/archives").glob("*.zip"))
    imported = project.read_manifests("train*")
    run_command(project, "keep", "--reason", "an upgrade")
    stored = project.read_manifests("train*")
    planned = {run_id.partition("/")[2] for run_id in project.plan()[1].runs if run_id.startswith("train")}
    origins = {
        stored[name]["kept"][-1]["from"].partition("/")[2] if "kept" in stored[name] else name
        for name in planned & stored.keys()
    }
    assert imported
    assert origins == imported.keys()
