"""Datasets as Hugging Face's library holds and saves them."""

import datasets
import pytest
from conftest import LABELS, TEXTS

import comity


def labelled(names=("rude", "ok")):
    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=list(names))})
    return datasets.Dataset.from_dict({"text": TEXTS, "label": [int(label == "ok") for label in LABELS]}, features)


def test_a_dataset_trains_with_its_class_names_and_its_selection():
    chosen = labelled().shuffle(seed=0).select(range(200))
    assert comity.read_dataset(chosen).texts == list(chosen["text"])
    model = comity.train(chosen, learner="bayes").model
    assert model.check("Nobody asked you, you stupid fool.")[1:3] == ("rude", True)
    with pytest.raises(comity.DataError, match="streaming"):
        comity.read_dataset(chosen.to_iterable_dataset())


def test_a_code_of_zero_is_not_harmless_once_it_has_a_name(tmp_path):
    labelled(["hate", "other"]).to_parquet(tmp_path / "a.parquet")
    data = comity.read_dataset(tmp_path / "a.parquet")
    assert (data.counts["hate"], data.harmless) == (LABELS.count("rude"), None)
    assert comity.read_dataset(tmp_path / "a.parquet", harmless="1").harmless == "other"
    assert comity.read_dataset(tmp_path / "a.parquet", names={0: "bad", 1: "fine"}).harmless == "fine"


def test_test_rows_without_labels_are_no_split(tmp_path):
    labelled().to_parquet(tmp_path / "train.parquet")
    labelled().map(lambda row: {"label": -1}).to_parquet(tmp_path / "test.parquet")
    data = comity.read_dataset(tmp_path)
    assert (len(data), data.has_own_split) == (len(TEXTS), False)


def test_a_split_is_honoured_in_memory_on_disk_and_in_a_repository(tmp_path):
    parts = labelled().train_test_split(test_size=30, seed=0)
    parts.save_to_disk(tmp_path / "saved")
    for name, part in parts.items():
        part.to_parquet(tmp_path / "repository" / "data" / f"{name}-00000-of-00001.parquet")
    for data in (parts, tmp_path / "saved", tmp_path / "repository"):
        assert comity.read_dataset(data).split(seed=1)[1].texts == list(parts["test"]["text"])
    assert not comity.read_dataset(tmp_path / "repository", split="none").has_own_split
