"""Usage: query.py, with a JSON array of [language, query] on standard input.

Runs SQL in DuckDB, and SPARQL in Oxigraph over history.nq. Prints each query's rows as JSON.
"""

import functools
import json
import sys
from typing import Any

import duckdb
import pyoxigraph

Rows = list[dict[str, Any]]
NUMBERS = {"integer": int, "double": float}


def sql(query: str) -> Rows:
    result = duckdb.execute(query)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row)) for row in result.fetchall()]


@functools.cache
def graphs() -> pyoxigraph.Store:
    store = pyoxigraph.Store()
    store.load(path="history.nq")
    return store


def plain(term: pyoxigraph.Literal | pyoxigraph.NamedNode | None) -> str | float | None:
    if isinstance(term, pyoxigraph.Literal):
        return NUMBERS.get(term.datatype.value.partition("#")[2], str)(term.value)
    return None if term is None else term.value


def sparql(query: str) -> Rows:
    solutions = graphs().query(query)
    names = [variable.value for variable in solutions.variables]
    return [{name: plain(solution[name]) for name in names} for solution in solutions]


engines = {"sql": sql, "sparql": sparql}
json.dump([engines[language](query) for language, query in json.load(sys.stdin)], sys.stdout, default=str)
