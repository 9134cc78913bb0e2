import pytest

from perfgate.errors import UsageError
from perfgate.spec.settings import Settings, load_settings


def load(files):
    return load_settings({name: text.encode() for name, text in files.items()}.get)


def test_without_settings_the_defaults_apply():
    assert load({}) == load({"pyproject.toml": "not [ ours"}) == load({".perfgate.toml": ""}) == Settings()
    assert load({"pyproject.toml": 'project.dependencies = ["perfgate"]'}) == Settings()


def test_its_own_file_wins_over_pyproject():
    files = {"pyproject.toml": '[tool.perfgate]\nthreshold = "5%"\nkernels = "./src/ops/"\nstrict = true'}
    assert load(files) == Settings(kernels="src/ops", threshold=0.05, strict=True)
    assert load(files | {".perfgate.toml": "\ufeffbudget = 2\r\n"}) == Settings(budget=2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("allow-unmeasured = true", "did you mean 'allow_unmeasured'"),
        ('strict = "yes"', "true or false"),
        ("budget = 0", "positive number"),
        ("threshold = 5", "ambiguous"),
        ('kernels = "a/../../b"', "outside the repository"),
        ('kernels = "/kernels"', "outside the repository"),
    ],
)
def test_a_bad_setting_is_named(line, cause):
    with pytest.raises(UsageError, match=rf"^pyproject\.toml: tool\.perfgate\.{line.split()[0]}: .*{cause}"):
        load({"pyproject.toml": f"[tool.perfgate]\n{line}"})
