"""harken replaces only what it wrote and nobody has changed."""

import hashlib
import json
import os

import pytest
from support.archives import contents, write_burst
from support.models import write_energy_model

import harken
from harken.archive import results
from harken.errors import OutputError
from harken.outputs import Output

REFUSAL = "is not a file that harken wrote and nobody changed"


@pytest.fixture
def detect(cli, energy_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cli("detect", *arguments, "--model", energy_model)


@pytest.mark.parametrize("name", ["found.tsv", "found.json", "found.txt", "found.srt"])
def test_a_table_is_replaced_until_somebody_corrects_it(name, detect, tmp_path):
    write_burst(tmp_path / "a.wav")
    table = tmp_path / name
    assert detect("a.wav", "-o", name).status == 0
    assert detect("a.wav", "-o", name).status == 0
    corrected = table.read_text().replace("loud", "dog")
    table.write_text(corrected)
    refused = detect("a.wav", "-o", name)
    assert refused.status == 1
    assert f"{name}: exists, and {REFUSAL}; write elsewhere, or pass --overwrite" in refused.err
    assert table.read_text() == corrected
    assert detect("a.wav", "-o", name, "--overwrite").status == 0
    assert "loud" in table.read_text()


@pytest.mark.parametrize("target", [("-o", "a.wav"), ("-o", "a.tsv"), ("--scores", ".")])
def test_recordings_and_soft_labels_are_never_replaced_unasked(target, detect, tmp_path):
    write_burst(tmp_path / "a.wav")
    header = "filename\tonset\toffset\tevent_label\tconfidence\n"
    (tmp_path / "a.tsv").write_text(f"{header}a.wav\t0\t1\tdog\t0.4\n")
    before = contents(tmp_path)
    assert detect("a.wav", *target).status == 1
    assert contents(tmp_path) == before


def test_not_even_overwrite_replaces_a_recording(detect, tmp_path):
    write_burst(tmp_path / "a.wav").rename(tmp_path / "a.dat")
    write_burst(tmp_path / "b.wav")
    before = contents(tmp_path)
    assert detect("a.dat", "-o", "b.wav", "--overwrite").status == 1
    assert detect("a.dat", "-o", "a.dat", "--format", "tsv", "--overwrite").status == 1
    assert contents(tmp_path) == before


@pytest.mark.parametrize("labels", ["0.1\t0.2\tmine\n", ""])
def test_results_beside_the_audio_leave_label_files_alone(labels, detect, tmp_path):
    for name in "abc":
        write_burst(tmp_path / f"{name}.wav")
    (tmp_path / "a.txt").write_text(labels)
    command = [".", "-o", ".", "--format", "audacity"]
    assert detect(*command).err.count(REFUSAL) == 1
    (tmp_path / "b.txt").write_text("0.5\t1.1\tcorrected\n")
    assert detect(*command, "--threshold", 0.2).err.count(REFUSAL) == 2
    assert detect("a.wav", "-o", "a.txt").status == 1
    assert (tmp_path / "a.txt").read_text() == labels
    assert (tmp_path / "b.txt").read_text() == "0.5\t1.1\tcorrected\n"
    assert detect(*command, "--overwrite").status == 0


@pytest.mark.parametrize("output", ["results", "all.tsv"])
def test_a_rerun_that_fails_keeps_the_finished_results(output, detect, tmp_path):
    write_burst(tmp_path / "in/a.wav")
    write_burst(tmp_path / "in/b.wav")
    assert detect("in", "-o", output, "--scores", "scores").status == 0
    before = contents(tmp_path)
    assert detect("in", "-o", output, "--scores", "scores", "--channel", 2).status == 1
    assert contents(tmp_path) == before


def test_recordings_of_one_name_do_not_replace_each_others_results(detect, tmp_path):
    write_burst(tmp_path / "north/a.wav", 0.5, 1)
    write_burst(tmp_path / "south/a.wav", 1, 1.5)
    write_burst(tmp_path / "south/b.wav")
    assert detect("north", "-o", "results/").status == 0
    north = (tmp_path / "results/a.tsv").read_text()
    refused = detect("south", "-o", "results/")
    assert refused.status == 1
    assert "a.tsv: was made from another recording" in refused.err
    assert (tmp_path / "results/a.tsv").read_text() == north
    assert (tmp_path / "results/b.tsv").exists()


def test_a_rerun_redoes_only_what_has_changed(energy_model, tmp_path):
    def redone(model=energy_model, **options):
        return harken.detect(tmp_path / "in", tmp_path / "out", model=model, **options).done

    for name in "abc":
        write_burst(tmp_path / f"in/{name}.wav")
    assert redone() == 3
    assert redone() == 0

    edited = tmp_path / "in/a.wav"
    before = edited.stat()
    write_burst(edited, 1, 1.5)
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "out/b.tsv").unlink()
    (tmp_path / "in/c.wav").touch()
    assert redone() == 2

    assert redone(threshold=0.1) == 3
    assert redone(threshold=0.1, scores=tmp_path / "scores") == 3
    assert redone(threshold=0.1) == 0
    assert redone(write_energy_model(tmp_path / "other", ["other"]), threshold=0.1) == 3


def test_a_rerun_reads_no_audio_and_a_moved_archive_is_not_redone(detect, tmp_path, monkeypatch):
    write_burst(tmp_path / "in/a.wav")
    write_burst(tmp_path / "in/b.wav")
    detect("in", "-o", "out")
    (tmp_path / "in").rename(tmp_path / "moved")
    (tmp_path / "moved/a.wav").touch()
    assert "0 done (0.00 hours of audio), 2 already finished" in detect("moved", "-o", "out").err
    monkeypatch.setattr(results, "digest", lambda path: pytest.fail(f"{path} was read"))
    assert "2 already finished" in detect("moved", "-o", "out").err


def test_a_result_folder_of_format_1_is_brought_up_to_date(detect, tmp_path):
    write_burst(tmp_path / "in/a.wav")
    result = b"filename\tonset\toffset\tevent_label\tconfidence\n"
    record = {"key": "0" * 64, "result": hashlib.sha256(result).hexdigest(), "scores": None}
    (tmp_path / "out/.harken").mkdir(parents=True)
    (tmp_path / "out/a.tsv").write_bytes(result)
    (tmp_path / "out/.harken/a.tsv").write_text(json.dumps(record))
    assert detect("in", "-o", "out").status == 0
    assert "loud" in (tmp_path / "out/a.tsv").read_text()


def test_a_file_that_is_edited_during_the_work_is_kept(tmp_path):
    output = Output(tmp_path / "a.tsv")
    output.write("first")
    with pytest.raises(OutputError, match=REFUSAL), output.writing() as draft:
        draft.write_text("second")
        output.path.write_text("edited")
    assert output.path.read_text() == "edited"


def test_a_failed_write_leaves_the_earlier_file_replaceable(tmp_path):
    output = Output(tmp_path / "a.tsv")
    output.write("first")
    with pytest.raises(KeyboardInterrupt), output.writing() as draft:
        draft.write_text("sec")
        raise KeyboardInterrupt
    assert sorted(contents(tmp_path)) == [".harken/a.tsv", "a.tsv"]
    output.write("third")
    assert output.path.read_text() == "third"


def test_a_suffix_that_is_not_written_is_refused(detect, tmp_path):
    write_burst(tmp_path / "a.wav")
    refused = detect("a.wav", "-o", "a.xlsx")
    assert refused.status == 2
    assert "writes no .xlsx" in refused.err
    assert not (tmp_path / "a.xlsx").exists()


def test_label_studio_gets_its_labelling_config(detect, tmp_path):
    write_burst(tmp_path / "a.wav")
    detect("a.wav", "-o", "tasks.json", "--format", "labelstudio")
    assert '<Label value="loud"/>' in (tmp_path / "tasks.config.xml").read_text()
