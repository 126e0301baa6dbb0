"""POMDPX documents to time the readers on: a flat one of many entries, and a factored one."""


def _element(tag, *parts):
    return f"<{tag}>{''.join(map(str, parts))}</{tag}>\n"


def _table(variable, parents, entries, is_reward=False):
    """A <CondProb> or a <Func>, from (instance, numbers) pairs."""
    kind, numbers = ("Func", "ValueTable") if is_reward else ("CondProb", "ProbTable")
    body = "".join(
        _element("Entry", _element("Instance", instance), _element(numbers, cells))
        for instance, cells in entries
    )
    parameter = f'<Parameter type="TBL">\n{body}</Parameter>\n'
    return _element(kind, _element("Var", variable), _element("Parent", parents), parameter)


def _document(states, observations, actions, start, moves, sensor, rewards):
    """`states` gives each variable's size, and the last four arguments are lists of tables."""
    variables = [
        f'<StateVar vnamePrev="{name}_0" vnameCurr="{name}_1" fullyObs="false">'
        f"<NumValues>{size}</NumValues></StateVar>\n"
        for name, size in states.items()
    ]
    variables += [
        f'<ObsVar vname="seen"><NumValues>{observations}</NumValues></ObsVar>\n',
        f'<ActionVar vname="act"><NumValues>{actions}</NumValues></ActionVar>\n',
        *(f'<RewardVar vname="reward{number}"/>\n' for number in range(len(rewards))),
    ]
    sections = [
        _element("Discount", 0.95),
        _element("Variable", *variables),
        _element("InitialStateBelief", *start),
        _element("StateTransitionFunction", *moves),
        _element("ObsFunction", *sensor),
        _element("RewardFunction", *rewards),
    ]
    return f'<?xml version="1.0"?>\n<pomdpx version="1.0">\n{"".join(sections)}</pomdpx>\n'


def entry_by_entry(model):
    """A `POMDP` as one state variable, with an <Entry> for each number that is not zero."""

    def entries(tables, prefix):
        for action, table in enumerate(tables):
            cells = table.tocoo()
            for row, column, value in zip(cells.row, cells.col, cells.data, strict=True):
                yield f"a{action} s{row} {prefix}{column}", value

    rewards = [
        (f"a{action} -", " ".join(map(str, column)))
        for action, column in enumerate(model.rewards.T)
    ]
    return _document(
        {"x": model.n_states},
        model.observations[0].shape[1],
        model.n_actions,
        [_table("x_0", "null", [("-", " ".join(map(str, model.start)))])],
        [_table("x_1", "act x_0", entries(model.transitions, "s"))],
        [_table("seen", "act x_1", entries(model.observations, "o"))],
        [_table("reward0", "act x_0", rewards, is_reward=True)],
    )


def ring_of_machines(count):
    """Machines fail more often beside a failed one. An action restarts one, and tests the next."""
    names = [f"m{number}" for number in range(count)]
    wear = "1 0 1 0 0.3 0.7 0.05 0.95"
    moves = [
        _table(
            f"{name}_1",
            f"act {name}_0 {names[number - 1]}_0",
            [("* - - -", wear), (f"a{number} * * -", "0 1")],
        )
        for number, name in enumerate(names)
    ]
    tests = []
    for number in range(count):
        tested = ["-" if place == (number + 1) % count else "*" for place in range(count)]
        tests.append((f"a{number} {' '.join(tested)} -", "0.9 0.1 0.1 0.9"))
    return _document(
        dict.fromkeys(names, 2),
        2,
        count,
        [_table(f"{name}_0", "null", [("-", "0.5 0.5")]) for name in names],
        moves,
        [_table("seen", " ".join(["act", *(f"{name}_1" for name in names)]), tests)],
        [
            _table(f"reward{number}", f"act {name}_0", [("* -", "0 1")], is_reward=True)
            for number, name in enumerate(names)
        ],
    )
