-- Every handle ever given out. None is removed, so none is given out twice.
CREATE TABLE handles (handle TEXT PRIMARY KEY, kind TEXT NOT NULL) WITHOUT ROWID;

-- The agents, jobs, notes and tasks that have changed, in order. The server follows it.
CREATE TABLE changes (seq INTEGER PRIMARY KEY AUTOINCREMENT, handle TEXT NOT NULL UNIQUE);

CREATE TABLE agents (
    handle TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    id TEXT,
    name TEXT,
    parent TEXT,
    root TEXT NOT NULL,
    created INTEGER NOT NULL,
    -- The op that started it, by which a repeated request finds it.
    op TEXT UNIQUE,
    setup TEXT,
    -- The stop mark: the agent that the Stop named, which is this one or an ancestor.
    halted_by TEXT,
    halted_in TEXT,
    ending TEXT,
    flag TEXT,
    seen TEXT,
    -- Of a root: what its tree may write and spend.
    confines TEXT,
    budget TEXT,
    -- Of a root: its task's handle, and why it no longer works on that.
    task TEXT,
    released TEXT,
    over_limit TEXT,
    parked_call TEXT,
    revoked INTEGER NOT NULL DEFAULT 0,
    diverged TEXT,
    -- The last entry that the monitor has seen.
    monitored INTEGER,
    -- The last tool call, if it failed, and how many times in a row that same call has.
    failed_call TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    drivers INTEGER NOT NULL DEFAULT 0,
    UNIQUE (workspace, id)
);
CREATE INDEX agents_by_root ON agents (root);
CREATE INDEX agents_by_name ON agents (name);
CREATE INDEX agents_by_id ON agents (id);

CREATE INDEX agents_by_task ON agents (task) WHERE task IS NOT NULL;

-- A handle for each of balls' tasks. `progress` is NULL while yog has nothing to do with the task.
CREATE TABLE tasks (handle TEXT PRIMARY KEY, project TEXT NOT NULL, id TEXT NOT NULL, progress TEXT, UNIQUE (project, id));
CREATE INDEX tasks_in_progress ON tasks (project) WHERE progress IS NOT NULL;

-- `environment` is without the variables that look secret.
CREATE TABLE fleets (project TEXT PRIMARY KEY, fleet TEXT NOT NULL, environment TEXT NOT NULL);

CREATE TABLE environments (root TEXT PRIMARY KEY, variables TEXT NOT NULL);

-- Drivers whose end is not yet recorded.
CREATE TABLE runs (
    agent TEXT PRIMARY KEY,
    unit TEXT NOT NULL,
    started INTEGER NOT NULL,
    boot TEXT NOT NULL,
    -- The id of the row that will record the end.
    op TEXT NOT NULL,
    -- A wake-up that came meanwhile.
    again TEXT,
    interrupted INTEGER NOT NULL DEFAULT 0,
    report TEXT
);

-- Letters that were staged. One that is not yet `settled` may lack its delivery or its driver.
CREATE TABLE mail (key TEXT PRIMARY KEY, agent TEXT NOT NULL, sender TEXT NOT NULL, at INTEGER NOT NULL, settled INTEGER NOT NULL DEFAULT 0);
CREATE INDEX mail_unsettled ON mail (agent) WHERE NOT settled;

CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    op TEXT NOT NULL,
    at INTEGER NOT NULL,
    result TEXT,
    -- The ops row, from when the result is known until the row is in the log.
    unlogged TEXT
);

-- An empty workspace or role stands for all of them.
CREATE TABLE providers (workspace TEXT NOT NULL, name TEXT NOT NULL, provider TEXT NOT NULL, PRIMARY KEY (workspace, name));
CREATE TABLE models (workspace TEXT NOT NULL, role TEXT NOT NULL, setting TEXT NOT NULL, PRIMARY KEY (workspace, role));

-- Failed ops that the operator has not acknowledged.
CREATE TABLE failures (op TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE notes (handle TEXT PRIMARY KEY, op TEXT NOT NULL UNIQUE, note TEXT NOT NULL);
CREATE TABLE mentions (handle TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (handle, note)) WITHOUT ROWID;

CREATE TABLE jobs (
    handle TEXT PRIMARY KEY,
    -- The op or tool call that began its latest run, by which a repeat finds it.
    cause TEXT NOT NULL,
    agent TEXT,
    "order" TEXT NOT NULL,
    runs INTEGER NOT NULL DEFAULT 0,
    unit TEXT,
    started INTEGER,
    boot TEXT,
    exit_op TEXT,
    killed_by TEXT,
    reader TEXT,
    -- Whether the agent counts as busy for as long as there is a reader.
    awaited INTEGER NOT NULL,
    ended INTEGER,
    "end" TEXT
);
CREATE INDEX jobs_by_cause ON jobs (cause);
CREATE INDEX jobs_by_agent ON jobs (agent);
CREATE INDEX jobs_by_end ON jobs (ended);
CREATE INDEX jobs_unread ON jobs (agent) WHERE reader IS NOT NULL;

CREATE TABLE blobs (handle TEXT PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, size INTEGER NOT NULL, used INTEGER NOT NULL);

-- Each agent's latest tool call, from its verdict until it runs.
CREATE TABLE calls (agent TEXT PRIMARY KEY, held INTEGER NOT NULL, judged TEXT NOT NULL);
CREATE TABLE answers (scope TEXT, target TEXT, kind TEXT, id TEXT NOT NULL, answer TEXT NOT NULL, PRIMARY KEY (scope, target, kind));
CREATE TABLE allowed (project TEXT, path TEXT, PRIMARY KEY (project, path));

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE prices (provider TEXT, model TEXT, price TEXT NOT NULL, PRIMARY KEY (provider, model));

-- One row for each attempt at a model call that reported usage. None is ever removed.
-- `cost` is NULL while the model has no price.
CREATE TABLE ledger (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    day TEXT NOT NULL,
    purpose TEXT NOT NULL,
    workspace TEXT,
    root TEXT,
    agent TEXT,
    project TEXT,
    task TEXT,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL DEFAULT 0,
    output INTEGER NOT NULL DEFAULT 0,
    cache_read INTEGER NOT NULL DEFAULT 0,
    cache_write INTEGER NOT NULL DEFAULT 0,
    cost REAL
);
CREATE INDEX ledger_unpriced ON ledger (provider, model) WHERE cost IS NULL;

-- Sums of the ledger, so that the check before a model call takes no longer as it grows.
CREATE TABLE totals (key TEXT PRIMARY KEY, cost REAL, tokens INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER keep_totals AFTER UPDATE ON ledger BEGIN
    INSERT INTO totals
    SELECT column1, new.cost - coalesce(old.cost, 0), new.input + new.output - old.input - old.output
    FROM (VALUES ('day ' || new.day), ('tree ' || new.root), ('agent ' || new.agent), ('task ' || new.project || ' ' || new.task)) WHERE column1 IS NOT NULL
    ON CONFLICT DO UPDATE SET cost = coalesce(cost + excluded.cost, cost, excluded.cost), tokens = tokens + excluded.tokens;
END;
