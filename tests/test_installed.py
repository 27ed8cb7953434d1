"""dj-fusion as users get it: installed outside the checkout, with real pip and uv."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pytest

from dj_core.kernels.machine_code import MachineCode
from dj_core.kernels.targets import PORTABLE_CPUS, best_portable_cpu
from tests.support.files import read_jsonl
from tests.support.packs import Workbench, a_command, a_filter, build, served

pytestmark = pytest.mark.xdist_group("installed")

ROOT = Path(__file__).resolve().parents[1]
UV = [Path(sys.executable).with_name("uv"), "--system-certs", "--quiet"]
EXAMPLE_PACKS = ["dj-sentences", "dj-readability"]


@dataclass
class Environment:
    """A new virtual environment, which sees neither the checkout nor its `.venv`."""

    folder: Path

    def __post_init__(self):
        subprocess.run([*UV, "venv", "-p", sys.executable, self.folder], check=True)

    def uv_install(self, *arguments):
        # The versions that the other tests ran on, which uv has in its cache.
        pins = [f"{d.name}=={d.version}" for d in distributions() if d.name != "dj-fusion"]
        (constraints := self.folder / "constraints.txt").write_text("\n".join(pins))
        python = self.folder / "bin" / "python"
        subprocess.run(
            [*UV, "pip", "install", "-p", python, "-c", constraints, *arguments], check=True
        )

    def sh(self, script, status=0):
        """The output of a shell script that stops at its first failure."""
        own = ("PYTHONPATH", "DJ_INDEX", "PYTHONDONTWRITEBYTECODE", "NUMBA_BOUNDSCHECK")
        variables = {name: value for name, value in os.environ.items() if name not in own} | {
            "PATH": f"{self.folder / 'bin'}:{os.defpath}",
            "UV_SYSTEM_CERTS": "1",
            "XDG_CONFIG_HOME": str(self.folder / "config"),
        }
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-ec", script], env=variables, **options)
        assert done.returncode == status, done.stdout
        return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree."""
    folder = tmp_path_factory.mktemp("installed") / "source"
    for name in ("build_support", "dj_core", "dj_plugins", "templates"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    commit(folder)
    return folder


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ("init -q", "add .", "commit -q --no-gpg-sign -m all"):
        subprocess.run([*git, *command.split()], check=True)


@pytest.fixture(scope="module")
def wheel(source):
    return build(source, source.with_name("dist"))


@pytest.fixture(scope="module")
def with_pip(source, wheel):
    """The base install, by pip from our wheel. uv only brings the libraries, to save a minute."""
    environment = Environment(source.with_name("with-pip"))
    environment.uv_install("-r", source / "pyproject.toml", "pip", "pytest", "hatchling")
    environment.sh(f"pip install --no-index {wheel}")
    return environment


@pytest.fixture(scope="module")
def with_uv(source):
    """The base install, by uv from a git URL, in an environment without pip."""
    environment = Environment(source.with_name("with-uv"))
    environment.uv_install(f"git+{source.as_uri()}")
    (environment.folder / "bin" / "uv").symlink_to(UV[0])
    return environment


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".*"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("installed", ["with_pip", "with_uv"])
def test_it_runs_a_recipe(request, installed):
    environment = request.getfixturevalue(installed)
    rows = [" one\ttwo", "one", "two three"]
    Path("in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in rows))
    Path("r.yaml").write_text(
        "{dataset_path: in.jsonl, export_path: res.jsonl, process: "
        "[whitespace_normalization_mapper, words_num_filter: {min_num: 2}]}"
    )
    where = environment.sh("python -c 'import dj_core; print(dj_core.__file__)'")
    assert where.startswith(str(environment.folder))
    environment.sh("dj run r.yaml; dj explain r.yaml --html plan.html")
    assert read_jsonl("res.jsonl") == [{"text": "one two"}, {"text": "two three"}]


@pytest.mark.parametrize("installed", ["with_pip", "with_uv"])
def test_a_first_run_compiles_nothing(request, installed):
    Path("in.jsonl").write_text(json.dumps({"text": "“A” b, www.example.org/c d e f. " * 9}))
    ops = ["clean_email_mapper", "clean_links_mapper", "fix_unicode_mapper"]
    ops += ["punctuation_normalization_mapper", "whitespace_normalization_mapper"]
    ops += [
        f"{name}_filter: {{max_ratio: 1}}" for name in ("character_repetition", "word_repetition")
    ]
    ops += [f"{name}_filter" for name in ("alphanumeric", "average_line_length", "words_num")]
    ops += ["document_deduplicator: {lowercase: true}", "document_minhash_deduplicator"]
    ops += ["document_simhash_deduplicator", "pii_mapper"]
    Path("items.jsonl").write_text('{"text": "é x y z"}')
    ops += ["decontamination_filter: {benchmarks: items.jsonl}"]
    Path("r.yaml").write_text(
        f"{{dataset_path: in.jsonl, export_path: res.jsonl, process: [{', '.join(ops)}]}}"
    )
    output = request.getfixturevalue(installed).sh(
        "NUMBA_CACHE_DIR=$PWD/cache PYTHONPROFILEIMPORTTIME=1 dj run r.yaml"
    )
    assert len(read_jsonl("res.jsonl")) == 1
    assert not Path("cache").exists()
    assert not re.search(r"(?m)\| +(numba|llvmlite)$", output)


PLAIN_DEFINITIONS = [
    "tests/dj_core/io/test_json_texts.py",
    "tests/dj_plugins/text/test_stats.py",
    "tests/dj_plugins/text/mappers/test_addresses.py",
    "tests/dj_plugins/text/mappers/test_characters.py",
    "tests/dj_plugins/text/mappers/test_unicode.py",
    "tests/dj_plugins/dedup",
]


@pytest.mark.parametrize("cpu", PORTABLE_CPUS)
def test_the_kernels_in_the_wheel_equal_their_plain_definitions(wheel, cpu):
    """All other tests run kernels with bounds checks, which compile to very different code."""
    if PORTABLE_CPUS.index(cpu) > PORTABLE_CPUS.index(best_portable_cpu()):
        pytest.skip(f"this machine cannot run {cpu}")
    zipfile.ZipFile(wheel).extractall(site := Path("site").resolve())
    variables = os.environ | {
        "PYTHONPATH": f"{site}:{ROOT}",
        "NUMBA_BOUNDSCHECK": "0",
        "NUMBA_CPU_NAME": cpu,
        "NUMBA_CACHE_DIR": str(cache := Path("cache").resolve()),
    }
    # These check tables, or repeat a kernel's work under other settings.
    skipped = "not (every_character or every_decomposed or NFK or NFD or quadrature or never)"
    command = [sys.executable, "-m", "pytest", "-q", "-o", "pythonpath=", "-k", skipped]
    files = [ROOT / name for name in PLAIN_DEFINITIONS]
    done = subprocess.run([*command, *files], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert not list(cache.glob("*.kernel")), "build_support/call_kernels.py misses these"


@pytest.mark.skipif(PORTABLE_CPUS[0] != "x86-64", reason="it reads x86 instructions")
def test_each_kernel_in_the_wheel_keeps_to_its_cpu(wheel):
    zipfile.ZipFile(wheel).extractall("site")

    def instructions(cpu):
        files = sorted(Path("site").rglob(f"{cpu}/*.kernel"))
        assert len(files) > 30
        assert all(MachineCode.read(file).library for file in files)
        return subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", *files], text=True)

    oldest, with_avx2 = instructions("x86-64"), instructions("x86-64-v3")
    assert not re.findall(r"\t(v\w+|popcnt|lzcnt|pshufb|pmulld|blsr|shlx|shrx|movbe) ", oldest)
    assert "%ymm" in with_avx2
    assert not re.findall(r"%zmm|%k[0-7]|vpternlog|vprol", with_avx2)


def test_from_an_idea_to_a_fused_op_and_back(with_pip):
    with_pip.sh(
        """
        dj pack new dj-acme --no-input
        pip wheel --no-deps --no-build-isolation --no-index -w wheels ./dj-acme
        dj index build wheels --out site
        """
    )
    with served("site") as url:
        assert "acme_filter" in with_pip.sh(f"dj pack search acme --index {url}")
        hint = with_pip.sh(f"DJ_INDEX={url} dj run dj-acme/recipe.yaml", status=2)
        assert f"dj pack install dj-acme --index {url}" in hint
        shown = with_pip.sh(f"echo y | dj pack install dj-acme --index {url}")
        assert f"-m pip install --no-deps 'dj-acme @ {url}/files/" in shown
        assert "18 passed in" in with_pip.sh("cd dj-acme; pytest -q")
        assert "17 passed, 0 failed, 0 skipped" in with_pip.sh("dj pack check wheels/*")
        with_pip.sh("cd dj-acme; dj pack check dj-acme; dj run recipe.yaml")
        report = json.loads(Path("dj-acme/out/result.run/report.json").read_text())
        assert report["packs"]["dj-acme"] == "0.1.0"
        words = report["inter_vars"]["words"]
        assert words["computed"] == words["reused"] == report["rows_in"] == 4
        with_pip.sh("dj pack remove dj-acme --yes")
        assert "acme" not in with_pip.sh("dj ops")
        with_pip.sh(f"pip download --no-deps -d got --index-url {url}/simple dj-acme")
        assert len(list(Path("got").glob("dj_acme-0.1.0-*.whl"))) == 1


def test_uv_runs_a_new_packs_tests_in_an_environment_of_its_own(with_pip, wheel):
    with_pip.sh("dj pack new dj-acme --no-input")
    output = with_pip.sh(f"cd dj-acme; PATH={os.defpath} {UV[0]} run -p {sys.executable} pytest -q")
    assert "18 passed in" in output
    (record,) = Path("dj-acme/.venv").glob("lib/*/site-packages/dj_fusion-*/direct_url.json")
    assert json.loads(record.read_text())["url"] == wheel.as_uri()


@pytest.mark.parametrize("installed", ["with_pip", "with_uv"])
def test_it_installs_from_an_index_with_a_password(request, installed, tmp_path):
    environment, bench = request.getfixturevalue(installed), Workbench(tmp_path)
    bench.wheel("dj-private", a_filter())
    bench.forget()
    Path("r.yaml").write_text("process: [shout_filter]")
    with served("site", login='me:s3cret "@/#') as url:
        index = url.replace("://", "://me:s3cret%20%22%40%2F%23@")
        output = environment.sh(
            f"""
            export DJ_INDEX={index}
            dj index build wheels --out site
            dj pack install dj-private --yes; dj pack lock r.yaml; dj pack remove dj-private --yes
            dj pack install --locked r.yaml --yes; dj explain r.yaml
            cat r.lock.json {environment.folder}/lib/*/site-packages/dj_private-*/direct_url.json
            dj pack remove dj-private --yes
            """
        )
    assert output.count("Installed dj-private 1.0.") == 2
    assert "s3cret" not in output


def test_an_installed_pack_adds_a_command(with_pip, tmp_path):
    bench = Workbench(tmp_path)
    with_pip.sh(f"pip install --no-index {bench.wheel('dj-greet', a_command('greet'))}")
    bench.forget()
    assert "greet someone" in with_pip.sh("dj --help")
    assert with_pip.sh("dj greet you") == "hello you\n"
    with_pip.sh("dj pack remove dj-greet --yes")
    assert "unknown command 'greet'" in with_pip.sh("dj greet you", status=2)


def test_plain_cookiecutter_takes_the_installed_template(with_pip):
    (template,) = with_pip.folder.glob("lib/*/site-packages/dj_core/templates")
    assert list(template.rglob("*.pyc")), "pip leaves bytecode in the template"
    with_pip.sh(f"HOME=$PWD cookiecutter {template} --no-input")
    assert "acme_filter" in Path("dj-acme/src/dj_acme/dj_manifest.json").read_text()


def test_the_example_packs_with_uv(with_uv):
    for name in EXAMPLE_PACKS:
        build(f"examples/{name}", "wheels")
    with_uv.sh("dj index build wheels --out site")
    recipe = "examples/dj-readability/recipe.yaml"
    with served("site") as url:
        assert "uv pip install" in with_uv.sh(f"dj pack install dj-readability --index {url} --yes")
        with_uv.sh(
            f"dj pack lock {recipe} --index {url}; dj pack remove dj-readability dj-sentences -y"
        )
        assert "dj pack install --locked" in with_uv.sh(f"dj run {recipe}", status=2)
        with_uv.sh(f"dj pack install --locked {recipe} --yes; dj run {recipe}")
        report = json.loads(Path("out/readability.run/report.json").read_text())
        assert 0 < report["rows_out"] < report["rows_in"]
        assert all(report["inter_vars"][name]["reused"] for name in ("words", "sentences"))
        with_uv.sh("dj pack remove dj-readability dj-sentences --yes")
        with_uv.sh(f"uv pip install -p {with_uv.folder} --index-url {url}/simple dj-readability")
        with_uv.sh("dj run examples/dj-sentences/recipe.yaml")
        assert read_jsonl("out/sentences.jsonl")
        with_uv.sh("dj pack remove dj-readability dj-sentences --yes")


@pytest.mark.parametrize("name", EXAMPLE_PACKS)
def test_the_example_packs_pass_their_tests_and_the_kit(name):
    variables = os.environ | {"PYTHONPATH": str(Path("examples/dj-sentences/src").resolve())}
    command = [sys.executable, "-m", "pytest", "-q", f"examples/{name}"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert re.search(r"(?m)^\d+ passed in", done.stdout), done.stdout


def test_a_lock_restores_a_pack_from_its_commit(with_uv):
    pack, recipe = Path("examples/dj-sentences").resolve(), "examples/dj-sentences/recipe.yaml"
    commit(pack)
    with_uv.uv_install(f"git+{pack.as_uri()}")
    with_uv.sh(f"dj pack lock {recipe}")
    (pack / "src/dj_sentences/later.py").touch()
    commit(pack)
    with_uv.uv_install("--reinstall-package", "dj-sentences", f"git+{pack.as_uri()}")
    assert "another build of 0.1.0 is installed" in with_uv.sh(f"dj explain {recipe}", status=2)
    with_uv.sh(f"dj pack install --locked {recipe} --yes")
    assert not list(with_uv.folder.rglob("dj_sentences/later.py"))
    assert "Already installed" in with_uv.sh(f"dj pack install --locked {recipe}")
    with_uv.sh("dj pack remove dj-sentences --yes")


def test_the_tutorial(with_pip):
    """Its `sh` blocks are run, its files are written, and its `text` blocks must be printed."""
    pages = [
        (ROOT / "docs" / name).read_text("utf-8") for name in ("writing-a-pack.md", "publishing.md")
    ]
    blocks = re.findall(r"(?ms)(?:<!-- file: (\S+) -->\n)?^```(\w+)\n(.*?)^```$", "".join(pages))
    script = "".join(
        f"cat > {file} <<'FILE'\n{body}FILE\n" if file else body
        for file, language, body in blocks
        if file or language == "sh"
    )
    output = with_pip.sh(f"{script}dj pack remove dj-prose --yes")
    assert [body for _, language, body in blocks if language == "text" and body not in output] == []
    report = json.loads(Path("dj-prose/out/result.run/report.json").read_text())
    assert report["inter_vars"]["words"]["reused"] > 0
