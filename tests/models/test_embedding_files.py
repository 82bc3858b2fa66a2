"""Every way of saving the same vectors gives the same embedding, and a patient counts once."""

import pickle
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import anchormap as am
from anchormap import limits
from anchormap.files.reader import read_table
from anchormap.models.answers import read_answers
from anchormap.models.embedding import read_embedding
from anchormap.tables.conditions import chosen_rows
from tests.support import message

RNG = np.random.default_rng(0)
IDS = np.array([f"TCGA-{at:02d}.{at % 3}" for at in range(12)])
# Eighths below 8 are exact in every precision.
BAGS = [RNG.integers(-60, 60, (RNG.integers(2, 7), 5)) / 8 for _ in IDS]
MEANS = np.array([bag.mean(axis=0) for bag in BAGS])
MIXED = RNG.permutation(len(IDS))


def table_of(item=None, **columns):
    return replace(read_table(pd.DataFrame({"id": IDS} | columns)), id_column="id", item_column=item)


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def places(bag):
    return np.arange(2 * len(bag)).reshape(-1, 2)


def folder_of(folder, suffix=".npy", write=np.save):
    for name, bag in zip(IDS, BAGS, strict=True):
        write(folder / f"{name}{suffix}", bag)
    return folder


ITEM_FILES = {
    "clam.h5": lambda path, bag: hdf5(path, features=bag.astype("f4"), coords=places(bag)),
    "batched.H5": lambda path, bag: hdf5(path, features=bag[None].astype("f2"), coords=places(bag)[None]),
    "slide.h5": lambda path, bag: hdf5(path, features=bag.mean(axis=0), coords=places(bag)),
    "tensor.pt": lambda path, bag: torch.save(torch.tensor(bag).bfloat16(), path),
    "trident.pt": lambda path, bag: torch.save(bag.astype("f4"), path),
    "dict.pth": lambda path, bag: torch.save({"features": torch.tensor(bag).half(), "model": "uni"}, path),
    "brain.safetensors": lambda path, bag: safetensors.torch.save_file({"x": torch.tensor(bag).bfloat16()}, path),
    "half.safetensors": lambda path, bag: safetensors.torch.save_file({"x": torch.tensor(bag).half()}, path),
    "plain.npy": np.save,
    "named.npz": lambda path, bag: np.savez(path, features=bag, coords=places(bag)),
    "tiles.txt": np.savetxt,
    "vector.txt": lambda path, bag: np.savetxt(path, bag.mean(axis=0)),
    "header.csv": lambda path, bag: pd.DataFrame(bag).assign(x=1, y=2).to_csv(path),
    "lists.parquet": lambda path, bag: pd.DataFrame({"vector": list(bag)}).to_parquet(path),
}


@pytest.mark.parametrize("form", ITEM_FILES)
def test_a_folder_gives_each_files_mean(form, tmp_path):
    folder_of(tmp_path, suffix := form[form.index(".") :], ITEM_FILES[form])
    (tmp_path / f"._{IDS[0]}{suffix}").write_bytes(b"a Mac's note")
    found = read_embedding(tmp_path, table_of(id=IDS[MIXED]))
    assert found.values == pytest.approx(MEANS[MIXED], abs=1e-6)
    assert (found.bags is None) == (form in ("slide.h5", "vector.txt"))
    if form in ("clam.h5", "batched.H5", "named.npz"):
        for bag in found.bags:
            assert np.array_equal(bag.vectors, BAGS[MIXED[bag.row]])
            assert np.array_equal(bag.coordinates, places(bag.vectors))


LONG, OWNERS = np.concatenate(BAGS), IDS.repeat([len(bag) for bag in BAGS])
FRAME = pd.DataFrame(MEANS, IDS).iloc[MIXED]
WHOLE_FILES = {
    "ids.npz": lambda path: np.savez(path, features=LONG[::-1].astype("f2"), id=OWNERS[::-1]),
    "numbered.npz": lambda path: np.savez(path, *BAGS),
    "bytes.h5": lambda path: hdf5(path, embeddings=LONG, case=OWNERS.astype("S")),
    "text.h5": lambda path: hdf5(path, embeddings=LONG, case=OWNERS.astype(object)),
    "keyed.h5": lambda path: hdf5(path, **dict(zip(IDS, BAGS, strict=True))),
    "keyed.pt": lambda path: torch.save({str(IDS[at]): torch.tensor(MEANS[at]) for at in MIXED}, path),
    "ids.pt": lambda path: torch.save({"ids": IDS[MIXED].tolist(), "z": torch.tensor(MEANS[MIXED])}, path),
    "batched.npy": lambda path: np.save(path, MEANS[:, None]),
    "lists.parquet": lambda path: pd.DataFrame({"who": OWNERS, "z": list(LONG)}).to_parquet(path),
    "only.parquet": lambda path: pd.DataFrame({"z": list(MEANS)}).to_parquet(path),
    "bags.parquet": lambda path: pd.DataFrame({"id": IDS, "z": [list(bag) for bag in BAGS]})[::-1].to_parquet(path),
    "tiles.csv": lambda path: pd.DataFrame(LONG).assign(id=OWNERS, x=3, y=4).to_csv(path, index=False),
    "spaces.txt": lambda path: np.savetxt(path, MEANS),
    "ids.tsv": lambda path: FRAME.to_csv(path, sep="\t", header=False),
    "german.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", header=False, encoding="utf-8-sig"),
}


@pytest.mark.parametrize("name", WHOLE_FILES)
def test_one_file_gives_the_same_also_for_some_rows(name, tmp_path):
    WHOLE_FILES[name](path := tmp_path / name)
    assert read_embedding(path, table_of()).values == pytest.approx(MEANS, abs=1e-6)
    assert read_embedding(path, chosen_rows(table_of(k=MIXED), "k > 4")).values == pytest.approx(
        MEANS[MIXED > 4], abs=1e-6
    )


def test_a_column_of_lists_may_have_gaps():
    found = read_embedding("z", chosen_rows(table_of(z=[*MEANS[:-1], None], k=range(12)), "k > 2"))
    assert found.values[:-1] == pytest.approx(MEANS[3:-1])
    assert np.isnan(found.values).any(axis=1).tolist() == [False] * 8 + [True]


def test_tiles_are_averaged_within_their_slide_first(tmp_path):
    tiles, table = np.array([[0.0, 0], [0, 0], [0, 0], [4, 8]]), table_of(id=["a"])
    np.savez(tmp_path / "all.npz", features=tiles, id=["a"] * 4, slide=["s1", "s1", "s1", "s2"])
    (folder := tmp_path / "slides" / "a").mkdir(parents=True)
    np.save(folder / "s1.npy", tiles[:3])
    np.save(folder / "s2.npy", tiles[3:])
    for source in (tmp_path / "all.npz", folder.parent):
        assert read_embedding(source, table).values.tolist() == [[2, 4]]


def test_files_are_named_by_an_item_and_never_by_a_prefix(tmp_path):
    folder_of(tmp_path, "-DX1.npy")
    with pytest.raises(am.InputError, match=r"No file in .* --item"):
        read_embedding(tmp_path, table_of())
    for ending in ("-DX1", "-DX1.svs", "-DX1.npy"):
        table = table_of("slide", slide=[each + ending for each in IDS[MIXED]])
        assert read_embedding(tmp_path, table).values == pytest.approx(MEANS[MIXED], abs=1e-6)
    assert "12 files whose names only start" in read_embedding(folder_of(tmp_path), table_of()).notices[0].message


class Code:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


BAD_FILES = {
    "code.pt": (lambda path: torch.save(Code(path.parent / "ran"), path), "could run code"),
    "code.npy": (lambda path: path.write_bytes(pickle.dumps(Code(path.parent / "ran"))), "could run code"),
    **{f"cut{each}": (lambda path: path.write_bytes(b"PK\3\4"), "") for each in (".h5", ".pt", ".npz", ".safetensors")},
    "gap.npy": (lambda path: np.save(path, [[1, 2, np.nan, 4, 5]]), "NaN"),
    "wide.npy": (lambda path: np.save(path, np.ones((3, 6))), "6 wide"),
    "empty.h5": (lambda path: hdf5(path, features=np.ones((0, 5))), "shape"),
    "patches.h5": (lambda path: hdf5(path, coords=np.ones((3, 2))), "no vectors"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_unless_its_row_is_not_chosen(name, tmp_path):
    write, said = BAD_FILES[name]
    write(folder_of(tmp_path) / name)
    table = table_of(id=[*IDS, name.partition(".")[0]], k=range(13))
    with pytest.raises(am.InputError, match=f"{name}.*{said}"):
        read_embedding(tmp_path, table)
    assert not (tmp_path / "ran").exists()
    assert len(read_embedding(tmp_path, chosen_rows(table, "k < 12")).values) == 12


def test_what_has_two_readings_is_refused(tmp_path):
    hdf5(folder_of(tmp_path) / f"{IDS[3]}.h5", features=BAGS[3])
    with pytest.raises(am.InputError, match="more than one file"):
        read_embedding(tmp_path, table_of())
    (path := tmp_path / "titled.csv").write_text("My vectors\n" + FRAME.to_csv(header=False))
    with pytest.raises(am.InputError, match="stands as the header"):
        read_embedding(path, table_of())
    with pytest.raises(am.InputError, match="counts its ids from 0"):
        read_embedding(pd.DataFrame(MEANS).assign(id=range(12)), table_of(id=range(1, 13)))


def test_a_npy_file_past_the_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 100)
    np.save(path := tmp_path / "huge.npy", np.ones((12, 9), "f2"))
    with pytest.raises(am.InputError, match="past the limit of 100 cells"):
        read_embedding(path, table_of())
    with pytest.raises(am.InputError, match="past the limit of 100 cells"):
        read_answers(path, table_of(), "--curves")


def test_an_array_past_the_limit_is_refused_from_its_header(tmp_path):
    with h5py.File(path := tmp_path / "huge.h5", "w") as file:
        file.create_dataset("features", (10**9, 1024), "f4", chunks=(1, 1024))
    with pytest.raises(am.InputError, match=f"huge.h5 is past the limit of {limits.ARRAY_BYTES:,}"):
        read_embedding(path, table_of())


def test_bfloat16_is_read_without_torch(tmp_path):
    ITEM_FILES["brain.safetensors"](path := tmp_path / "a.safetensors", BAGS[0])
    script = "import sys; from anchormap.files.reader import read_array; read_array(sys.argv[1]);"
    script += " print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "False"


def test_a_table_of_slides_gives_the_result_of_its_patients(embedded, tmp_path):
    patients, vectors = embedded[["id", "time", "event", "age"]][:150], embedded.filter(like="emb_").to_numpy()[:150]
    slides = patients.loc[patients.index.repeat(2)].assign(slide=[f"s{at}" for at in range(300)])
    for at in range(4, 300):
        np.save(tmp_path / f"s{at}.npy", vectors[at // 2] + [[at % 2 - 0.5]] * np.ones((2 + at % 2, 1)))
    options = {"id": "id", "time": "time", "event": "event", "clusters": 2, "effort": "quick", "quiet": True}
    result = am.explain(slides, model=am.from_arrays(tmp_path), item="slide", **options)
    plain = am.explain(patients[2:], model=am.from_arrays(vectors[2:]), **options)
    assert result.rows["log_risk"].to_numpy() == pytest.approx(plain.rows["log_risk"].to_numpy(), abs=1e-3)
    assert "2 of 150 patients" in message(result, "no_vector")
    placed = result.apply(slides[:8], embedding=tmp_path, item="slide")
    assert placed.select_dtypes("float").isna().all(axis=1).tolist() == [True] * 4 + [False] * 4
    assert placed["notes"].str.contains("no vector").tolist() == [True] * 4 + [False] * 4
    judged = result.validate(
        slides.assign(id=slides["slide"].str[1:].astype(int) // 2 + 9000), embedding=tmp_path, quiet=True
    )
    assert "2 of 150 patients" in message(judged, "no_vector")
