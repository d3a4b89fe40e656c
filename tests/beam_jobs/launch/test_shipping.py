import subprocess
import sys
import zipfile

import pytest
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions

from beam_jobs import Recipe, UsageError
from beam_jobs.launch import shipping
from beam_jobs.workdir.job import Job


@pytest.fixture
def recipe(tmp_path):
    files = {
        "recipe.toml": 'source.rows_fn = "ship_rows:fix"\n'
        'transform.preprocessing_fn = "ship_package.inner:fit"\n',
        "ship_rows.py": "import numpy, os\ndef fix(row):\n    import ship_late\n",
        "ship_late.py": "import ship_rows, not_installed_anywhere",
        "ship_unused.py": "",
        "ship_package/__init__.py": "",
        "ship_package/inner.py": "raise SystemExit('imported by the launcher')",
        "ship_package/.env": "SECRET=1",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return Recipe.from_toml(tmp_path / "recipe.toml")


def shipped(options, recipe):
    job = Job(recipe, "gs://b/out", "gs://b/out/.work", transform=True)
    shipping.ship(options, job, is_remote=True)
    return options.view_as(SetupOptions).extra_packages


def test_the_users_modules_are_found_with_what_they_import_and_no_more(recipe):
    assert sorted(shipping.user_files(recipe)) == [
        "ship_late.py",
        "ship_package/__init__.py",
        "ship_package/inner.py",
        "ship_rows.py",
    ]


def test_a_function_of_the_running_script_is_refused():
    with pytest.raises(UsageError, match="__main__"):
        shipping.user_files(Recipe.from_dict({"source": {"rows_fn": "__main__:fix"}}))


def test_pip_installs_the_wheel_with_every_recipes_modules(recipe, tmp_path):
    options = PipelineOptions(["--extra_package=theirs.tar.gz"])
    shipped(options, recipe)
    theirs, wheel = shipped(options, Recipe())
    assert theirs == "theirs.tar.gz"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile"]
    pip += ["--disable-pip-version-check", "--target", tmp_path / "worker"]
    subprocess.run([*pip, wheel], check=True)
    assert (tmp_path / "worker/ship_late.py").is_file()
    assert (tmp_path / "worker/beam_jobs/steps/ingest.py").is_file()
    assert (tmp_path / "worker/beam_jobs/tft/template/saved_model.pb").is_file()


@pytest.mark.parametrize(("flags", "pinned"), [([], True), (["--sdk_container_image=own"], False)])
def test_libraries_are_pinned_unless_an_image_has_them(flags, pinned):
    import soxr

    with zipfile.ZipFile(shipped(PipelineOptions(flags), Recipe())[0]) as wheel:
        (name,) = [name for name in wheel.namelist() if name.endswith("METADATA")]
        metadata = wheel.read(name).decode()
    assert (f"Requires-Dist: soxr=={soxr.__version__}\n" in metadata) == pinned
    assert "tensorflow" not in metadata
