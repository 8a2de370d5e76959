import pytest

from dmp_jax.common.errors import InputError, InputWarning
from dmp_jax.prompts.points_file import read_points


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "p.csv").write_bytes(text.encode())
        found = read_points(tmp_path / "p.csv")
        return {(t, name): xy.tolist() for t in found for name, xy in found[t].items()}

    return run


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n3,4\n",
        "\ufeffY;X\r\n2;1,5\r\n4;3\r\n;\r\n",
        '\n"Frame", "ID", "y", "x"\n0.0, 0, 2, "1,5"\n\n0, 1, 4, 3\n',
        "id\tx\ty\r0\t1.5\t2\r1\t3\t4",
        ",x,y\n0,1.5,2\n1,3,4\n",
        "Points x and y, of Monday\n\nx,y\n1.500,2.000\n3.000,4.000\n",
        "sep=;\nx;y\n1,5;2,000\n3;4\n",
        "# x,y\n1.5,2\n# the tail\n3,4\n",
        "# x y\n1.5e+00 2\n3  4\n",
        "x (px),Y [pixels],Frame No.\n1.5,2,0\n3,4,0\n",
    ],
)
def test_any_way_of_saving_gives_the_same_points(read, text):
    assert read(text) == {(0, "0"): [1.5, 2], (0, "1"): [3, 4]}


@pytest.mark.parametrize("name", ["name", "Label", "bodypart", "track_id", "Point #"])
def test_ids_go_by_many_names(read, name):
    assert read(f"{name},x,y\nnose,1,2\n") == {(0, "nose"): [1, 2]}


@pytest.mark.parametrize(
    "text",
    [
        " ,Area,X,Y,Slice\n1,0,10.5,20.5,7\n2,0,30,40,9\n",
        " \tLabel\tArea\tX\tY\tSlice\tFrame\n1\ta\t0\t10.5\t20.5\t1\t7\n2\ta\t0\t30\t40\t1\t9\n",
        "Area,x,y,frame\n0,10.5,20.5,6\n0,30,40,8\n",
    ],
)
def test_imagej_counts_from_1_and_unused_columns_are_named(read, text):
    with pytest.warns(InputWarning, match="not used: .*Area"):
        assert read(text) == {(6, "0"): [10.5, 20.5], (8, "1"): [30, 40]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n"1,030",20\n', "line 2 .* 1,030, which may hold a thousands separator"),
        ("x;y\n1,5;2\n1.030;20\n", "line 3 .* thousands"),
        ('x,y\n"1,030.5",20\n', "thousands"),
        ('frame,x,y\n"1,000",3,4\n', "thousands"),
        ("Time (s),x,y\n2,3,4\n", r"Time \(s\) .* may hold frames"),
        ("t,x,y\n2,3,4\n", "may hold frames"),
        ("slice,frame,x,y\n2,5,3,4\n", "slice and frame"),
        ("name,label,x,y\na,b,3,4\n", "name and label"),
        ("slice,x,y\n0,3,4\n", "whole frame from 1"),
        ("x (mm),y (mm)\n3,4\n", "in pixels"),
        ("title\nx,y\n\n3\n", "line 4"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
