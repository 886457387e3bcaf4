from tangential._frontend.state.code import Code, tuple_of


def test_blocks_guards_and_tuples_make_a_function():
    code, namespace = Code(), {"MISS": "miss"}
    with code.block("def run(x)"):
        code.unless("x < 0", "x > 9")
        with code.block("if x == 3"):
            pass
        code.add(f"return {tuple_of(['x', tuple_of([]), tuple_of(['x + 1'])])}")
    exec(str(code), namespace)
    assert [namespace["run"](x) for x in (-1, 3, 10)] == ["miss", (3, (), (4,)), "miss"]
