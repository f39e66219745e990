"""Views, subscripts, and the writes that go through them."""
