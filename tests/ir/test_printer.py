from tunewright.ir.printer import print_definition


def test_the_text_shows_types_loops_and_axes(row_reduction):
    text = print_definition(row_reduction())
    assert text.startswith("kernel rows(")
    assert "x: float64[x.shape[0], x.shape[1]] strides(?, 1)" in text
    assert "parallel i(" in text and "axis j: length x.shape[1], hint 100" in text
    assert "float64[i] = reduce.add(" in text and ") over j" in text


def test_without_names_only_the_computation_shows(row_reduction):
    def text(*arguments):
        return print_definition(row_reduction(*arguments), names=False)

    assert text("add", "first") == text("add", "second") != text("maximum", "first")


def test_things_of_one_name_stay_apart(row_reduction):
    definition = row_reduction()
    definition.parameters[1].name = "x"
    first, second = print_definition(definition).splitlines()[1:3]
    assert first.split(":")[0] != second.split(":")[0]
