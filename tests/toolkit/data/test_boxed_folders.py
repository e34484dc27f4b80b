import json

import numpy as np
import pytest
from PIL import Image

from fewsight.toolkit import FewsightError
from fewsight.toolkit.data.boxed_folders import find_boxed
from fewsight.toolkit.data.folders import find_classes

COCO = {
    "images": [{"id": 7, "file_name": "C:\\old\\a.png", "width": 200, "height": 100}],
    "categories": [{"id": 0, "name": "all"}, {"id": 3, "name": "écrou"}, {"id": 4, "name": "no"}],
    "annotations": [
        {"image_id": 7, "category_id": 3, "bbox": [20, 10, 40, 50]},
        {"image_id": 7, "category_id": 4, "bbox": [100, 50, 150, 50]},
    ],
}
YOLO = "0 0.2 0.35 0.2 0.5\n\n1 0.75 0.75 0.5 0.5\n"
VOC = """<annotation><filename>renamed.jpg</filename>
<size><width>200</width><height>100</height></size>
<object><name>écrou</name><bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>60</ymax></bndbox>
</object><object><name>no</name>
<bndbox><xmin>100.0</xmin><ymin>50</ymin><xmax>200</xmax><ymax>100</ymax></bndbox></object>
</annotation>"""
EXPORTS = {
    "COCO": {"a.png": None, "_annotations.coco.json": json.dumps(COCO)},
    "COCO in folders": {"images/a.png": None, "annotations/default.json": json.dumps(COCO)},
    "YOLO": {"images/a.png": None, "labels/a.txt": YOLO, "data.yaml": "names: [écrou, no]"},
    "YOLO beside": {"a.png": None, "a.txt": YOLO, "classes.txt": "écrou\nno\n"},
    "YOLO outlines": {
        "a.png": None,
        "a.txt": "0 0.1 0.1 0.3 0.2 0.2 0.6\n1 0.5 0.5 1 0.5 1 1",
        "data.yaml": "names:\n  0: écrou\n  1: no\n",
    },
    "VOC": {"a.png": None, "a.xml": VOC},
    "VOC in folders": {"JPEGImages/a.png": None, "Annotations/a.xml": VOC},
}


def folder_of(root, files, encoding="utf-8", newline="\n"):
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (200, 100)).save(path)
        else:
            path.write_text(text, encoding, newline=newline)
    return root


@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=["unix", "windows"])
@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_things(tmp_path, export, saved):
    (picture,) = find_boxed(folder_of(tmp_path, EXPORTS[export], *saved))

    names, corners = zip(*picture.things, strict=True)
    assert (picture.read().shape, names) == ((100, 200, 3), ("écrou", "no"))
    np.testing.assert_allclose(corners, [(0.1, 0.1, 0.3, 0.6), (0.5, 0.5, 1, 1)])


def test_class_folders_with_stray_labels_are_not_boxed(tmp_path):
    files = {"nut/a.png": None, "nut/a.txt": YOLO, "nut/a.xml": VOC, "notes.json": "{}"}

    assert find_boxed(folder_of(tmp_path, files)) is None


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.txt": YOLO}, "data.yaml or classes.txt"),
        ({"a.txt": YOLO, "classes.txt": "nut"}, "no class 1"),
        ({"a.txt": "0 40 35 40 50", "classes.txt": "nut"}, "not pixels"),
        ({"a.txt": "", "classes.txt": "nut"}, "no box"),
        ({"a.xml": VOC[:-20]}, r"a\.xml cannot be read"),
        ({"c.json": json.dumps(COCO)[:-20]}, r"c\.json cannot be read"),
        ({"c.json": json.dumps(COCO | {"categories": []})}, "lack an entry for 3"),
        ({"c.json": json.dumps(COCO), "d.json": json.dumps(COCO)}, "several COCO files"),
    ],
)
def test_faulty_labels_are_refused_with_their_cause(tmp_path, files, cause):
    with pytest.raises(FewsightError, match=cause):
        find_boxed(folder_of(tmp_path, files | {"a.png": None}))


def test_boxes_that_were_drawn_on_a_turned_picture_are_not_used(tmp_path):
    turned = COCO | {"images": [COCO["images"][0] | {"width": 100, "height": 200}]}
    (picture,) = find_boxed(folder_of(tmp_path, {"a.png": None, "c.json": json.dumps(turned)}))

    with pytest.raises(FewsightError, match="on its side"):
        picture.read()


def test_a_download_with_splits_says_which_to_give(tmp_path):
    for split in ("train", "valid"):
        folder_of(tmp_path / split, EXPORTS["COCO"])

    assert find_boxed(tmp_path) is None
    with pytest.raises(FewsightError, match=r"Give one of them, such as .*train"):
        find_classes(tmp_path)
