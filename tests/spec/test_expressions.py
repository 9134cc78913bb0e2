import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfgate.errors import UsageError
from perfgate.spec.expressions import parse, parse_call, parse_list

VALUES = {"M": 7, "N": 1000, "x": 0.5}
OPERATORS = st.sampled_from(["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", ">="])
ARITHMETIC = st.recursive(
    st.sampled_from(list(VALUES)) | st.integers(-99, 99).map(str),
    lambda inner: (
        st.builds("({} {} {})".format, inner, OPERATORS, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
    ),
    max_leaves=10,
)
PIECES = [
    *"()[],.:'-~^ \n\0",
    *VALUES,
    "**",
    "<<",
    "9",
    "1e308",
    "0",
    "/",
    "cdiv",
    " not ",
    " if ",
    "lambda",
    "f'{",
    "1j",
]


def value(text):
    return parse(text, "here").value(VALUES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * M * N", 14000),
        ("cdiv(N, 256)", 4),
        ("1 << 20", 2**20),
        ("2 ** 64 - 1", 2**64 - 1),
        ("max(1, M, 3)", 7),
        ("N % 4 == 0 && M > 9", False),
        ("M > 9 || not N & 1", True),
        ("M == 7 or 1 / 0", True),
        ("1 < M < 5", False),
        (" M *\n  N ", 7000),
        (12, 12),
        (-1.5, -1.5),
        (True, True),
    ],
)
def test_values(text, expected):
    assert value(text) == expected


@given(ARITHMETIC)
def test_arithmetic_agrees_with_python(text):
    try:
        expected = eval(text, dict(VALUES))
    except ZeroDivisionError:
        with pytest.raises(UsageError, match="divides by zero"):
            value(text)
    else:
        assert value(text) == value(parse(text, "here").text) == expected


@given(st.integers(0, 2**70), st.integers(1, 2**70))
def test_cdiv_is_the_fewest_blocks_that_cover(count, block):
    blocks = value(f"cdiv({count}, {block})")
    assert (blocks - 1) * block < count <= blocks * block


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_number_or_a_one_line_refusal(text):
    try:
        result = value(text)
    except UsageError as error:
        result = str(error)
    assert isinstance(result, int | float) or (result.startswith("here: ") and len(result.splitlines()) == 1)


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "__import__('pathlib').Path({path!r}).touch()",
        "min(open({path!r}, 'w'), 1)",
        "max(1, 2, key=lambda _: open({path!r}, 'w'))",
        "[open({path!r}, 'w') for _ in (1,)]",
        'f"{{open({path!r}, chr(119))}}"',
        "N.__class__",
        "(N := 1)",
    ],
)
@pytest.mark.parametrize("read", [parse, parse_list])
def test_code_is_refused_and_never_run(tmp_path, code, read):
    with pytest.raises(UsageError, match="is not allowed"):
        read(code.format(path=str(tmp_path / "ran")), "here")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9 ** 9 ** 9 ** 9", "too large"),
        ("1 << 10 ** 12", "too large"),
        ("((9 ** 80) ** 80) ** 80", "too large"),
        ("1e308 * 10", "too large"),
        ("1e999", "too large"),
        ("N + " * 1000 + "1", "shorten it"),
        ("-" * 399 + "1", "simplify it"),
        ("1+" * 199 + "1", "simplify it"),
        ("(-8) ** x", "not a real number"),
        ("x << 1", "cannot be computed at x=0.5"),
        ("cdiv(N)", "takes two values"),
        ("N / (M - 7)", "divides by zero at M=7, N=1000"),
        ("2 ^ 20", r"2 \*\* 20"),
        ("n", "did you mean 'N'"),
        ("", "not an expression"),
        (float("nan"), "not finite"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        value(text)


def test_a_count_is_whole_and_positive():
    assert parse("N / 2", "here").count(VALUES) == 500
    with pytest.raises(UsageError, match=r"3\.5 at M=7, not a whole number"):
        parse("M / 2", "here").count(VALUES)
    with pytest.raises(UsageError, match="at least 1"):
        parse("M - 7", "here").count(VALUES)


@pytest.mark.parametrize("source", ["cdiv(M, 2), 4", "(cdiv(M,2),4)", "[cdiv(M, 2), 4]", ["cdiv(M, 2)", 4]])
def test_ways_to_write_a_shape(source):
    sizes = parse_list(source, "here")
    assert [(size.text, size.names) for size in sizes] == [("cdiv(M, 2)", {"M"}), ("4", set())]


def test_calls_with_and_without_arguments():
    assert parse_call("zeros", "here") == parse_call("zeros()", "here") == ("zeros", ())
    assert parse_call("full(-N)", "here")[1][0].value(VALUES) == -1000
