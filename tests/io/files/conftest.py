import pytest
from support.s3_server import s3_server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """One server for the whole process, since fsspec keeps the client that it made first."""
    import s3fs

    with (
        s3_server(tmp_path_factory.mktemp("s3")) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        system = s3fs.S3FileSystem(use_listings_cache=False)
        system.mkdir("bucket")
        yield system
