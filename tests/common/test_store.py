from urllib.parse import quote

from dmp_jax.common.store import Store


def test_the_marker_of_an_empty_folder_is_not_its_content(bucket):
    for marker in ("bucket/run/", "bucket/run/videos/"):
        (bucket / quote(marker, safe="")).touch()
    store = Store("gs://bucket/run")
    assert (store.children(), store.children("videos")) == (["videos"], [])
    store.write("videos/a", b"a")
    assert (Store("gs://bucket/run").pull() / "videos/a").read_bytes() == b"a"
