from tools.generate import ROOT, generated_files


def test_no_generated_file_is_stale():
    expected = generated_files()
    on_disk = {*ROOT.glob("schemas/*"), *ROOT.glob("fixtures/gather.hrr/**/*.*")}

    stale = [
        path for path, data in expected.items() if not path.exists() or path.read_bytes() != data
    ]

    assert (stale, on_disk - expected.keys()) == ([], set()), "run `make generate`"
