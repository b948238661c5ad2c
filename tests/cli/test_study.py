import pandas as pd

from trajmix.cli import main


def test_a_bundled_design_can_be_copied_changed_and_run(tmp_path, capsys):
    assert main(["study", "planning", "--show"]) == 0
    text = capsys.readouterr().out.replace("[100, 200, 400, 800]", "[50, 100]").replace("[4, 5, 7]", "[10]")
    (tmp_path / "mine.toml").write_text(text)
    assert main(["study", str(tmp_path / "mine.toml"), "--replicates", "4", "--out", str(tmp_path), "--jobs", "1"]) == 0
    assert "The least subjects" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "recovery.csv")[["subjects", "fits"]].to_numpy().tolist() == [[50, 4], [100, 4]]
    assert {"needed.csv", "planning.png", "enumeration.png"} <= {path.name for path in tmp_path.iterdir()}


def test_a_secondary_study_writes_the_papers_tables_and_figures(tmp_path):
    assert (
        main(["study", "neely", "--replicates=2", "--subjects=60", "--waves=7", f"--out={tmp_path}", "--jobs=1"]) == 0
    )
    assert pd.read_csv(tmp_path / "neely-assignment.csv")["median"].sum() == 27 * 60
    assert "mean at 6" in set(pd.read_csv(tmp_path / "bias.csv")["term"])
    assert len(list(tmp_path.glob("neely-*.csv"))) == 3 and len(list(tmp_path.glob("neely-figure-*.png"))) == 2


def test_a_faulty_design_is_refused_before_anything_is_written(tmp_path, capsys):
    assert main(["study", "planning", "--subjects", "300", "--seed=-1", "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert "2 faults" in error and "sample.subjects" in error and "seed" in error
    assert not (tmp_path / "out").exists()
