from tunewright.support.markup import tag


def test_strings_are_text_and_tags_are_not():
    made = tag("p.a.b", "<i>&", tag("b", "'"), [None, ["x"]], title='"><', open=True, hidden=False)
    assert made == (
        '<p class="a b" title="&quot;&gt;&lt;" open="">&lt;i&gt;&amp;<b>&#x27;</b>x</p>'
    )


def test_markup_in_an_attribute_or_added_to_is_text():
    assert tag("p", title=tag("b")) == '<p title="&lt;b&gt;&lt;/b&gt;"></p>'
    assert tag("p", tag("b") + "<") == "<p>&lt;b&gt;&lt;/b&gt;&lt;</p>"


def test_unprintable_characters_are_spelt_out():
    assert tag("p", "\0\x1b\udcff\u202eé\n").encode() == (
        "<p>\\x00\\x1b\\udcff\\u202eé\n</p>".encode()
    )
