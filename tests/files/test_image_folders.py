"""Paths of images start from their own table's folder."""

from PIL import Image

from anchormap.files.images import read_images
from anchormap.files.reader import read_table, stack
from anchormap.runtime import Runtime


def test_stacked_tables_keep_their_own_folders(tmp_path):
    for grey in (10, 200):
        (folder := tmp_path / str(grey)).mkdir()
        Image.new("L", (16, 16), grey).save(folder / "scan.png")
        (folder / "rows.csv").write_text("id,path\n1,scan.png\n2,scan.png\n")
    table = stack([read_table(tmp_path / f"{grey}/rows.csv") for grey in (10, 200)])
    assert read_images(table, None, "path", runtime=Runtime()).mean(axis=(1, 2, 3)).tolist() == [10, 10, 200, 200]
