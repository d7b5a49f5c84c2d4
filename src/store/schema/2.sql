-- How full the agent's window is.
ALTER TABLE agents ADD COLUMN fill TEXT;
-- The failed model call that will be made again.
ALTER TABLE agents ADD COLUMN retry TEXT;
-- Set from when the operator asks for a summary until it is made. It holds what the summary is to keep.
ALTER TABLE agents ADD COLUMN compact TEXT;
-- Its role and config as of one commit, so that finding them does not take longer as the conversation grows.
ALTER TABLE agents ADD COLUMN founding TEXT;

-- Whether the provider reported no usage, so that yog counted for it.
ALTER TABLE ledger ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0;

-- Each change to what an agent's model is sent, from the conversation's entry `entry` on. A fork starts from one.
CREATE TABLE renderings (agent TEXT, entry INTEGER, rendering TEXT NOT NULL, PRIMARY KEY (agent, entry));

-- What the model is sent in place of an entry's text.
CREATE TABLE shrunk (agent TEXT, entry INTEGER, shrunk TEXT NOT NULL, PRIMARY KEY (agent, entry));

-- Blobs that last as long as a conversation: its images, its attachments, and the texts that were shrunk.
CREATE TABLE kept (agent TEXT, blob TEXT, PRIMARY KEY (agent, blob)) WITHOUT ROWID;
CREATE INDEX kept_by_blob ON kept (blob);

-- The instruction files of subfolders that are in an agent's window.
CREATE TABLE instructed (agent TEXT, path TEXT, PRIMARY KEY (agent, path)) WITHOUT ROWID;

-- The windows that the operator set.
CREATE TABLE windows (provider TEXT, model TEXT, tokens INTEGER NOT NULL, PRIMARY KEY (provider, model));

-- What a server has said of a model. It is forgotten after a day.
CREATE TABLE learned (url TEXT, model TEXT, at INTEGER NOT NULL, learned TEXT NOT NULL, PRIMARY KEY (url, model));

-- Ollama cuts a prompt to its small default window unless it is told otherwise, and only its own protocol can.
UPDATE providers SET provider = json_set(provider, '$.url', 'http://localhost:11434', '$.protocol', 'ollama_chat')
WHERE name = 'ollama' AND provider ->> 'url' = 'http://localhost:11434/v1' AND provider ->> 'protocol' = 'openai_chat';

-- Of a root: how many turns it has begun.
ALTER TABLE agents ADD COLUMN turns INTEGER NOT NULL DEFAULT 0;
-- Of a root in a worktree: what its work does to the checks that will judge it.
ALTER TABLE agents ADD COLUMN cautions TEXT;
-- Of such a root without a task: how its Merge or Discard stands.
ALTER TABLE agents ADD COLUMN merge TEXT;

-- `folder` is the id of the agent's directory in the project's vault.
CREATE TABLE checkpoints (
    root TEXT NOT NULL,
    turn INTEGER NOT NULL,
    within INTEGER NOT NULL,
    project TEXT NOT NULL,
    at INTEGER NOT NULL,
    folder BLOB NOT NULL,
    record TEXT NOT NULL,
    moment TEXT NOT NULL,
    PRIMARY KEY (root, turn, within)
);

-- The uncommitted files that a root's snapshot left out.
CREATE TABLE unsaved (root TEXT, path BLOB, PRIMARY KEY (root, path)) WITHOUT ROWID;

-- The agent's latest tool calls in this turn, by which a circle is known.
ALTER TABLE agents DROP COLUMN failed_call;
ALTER TABLE agents DROP COLUMN failures;
ALTER TABLE agents ADD COLUMN recent_calls TEXT;
-- Of a root: how many model calls its tree has made since the operator last spoke, and how many children it has started.
ALTER TABLE agents ADD COLUMN turn_calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN turn_children INTEGER NOT NULL DEFAULT 0;
-- Of a root: why that turn looks like a runaway.
ALTER TABLE agents ADD COLUMN runaway TEXT;

-- The commits that came into a work tree while an agent was at work there, and those that a fleet delivered unreviewed.
CREATE TABLE agent_commits (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- When agents were at work in each work tree. What they changed stays there after they and their checkpoints have gone.
CREATE TABLE shifts (checkout TEXT, began INTEGER, ended INTEGER NOT NULL, PRIMARY KEY (checkout, began)) WITHOUT ROWID;

-- The contents of each project's `.mcp.json` that the operator has allowed.
CREATE TABLE allowed_mcp (project TEXT, digest TEXT, PRIMARY KEY (project, digest)) WITHOUT ROWID;

-- Set while the agent waits for a slot in its fleet. It holds why the agent is to be woken.
ALTER TABLE agents ADD COLUMN queued TEXT;
CREATE INDEX agents_queued ON agents (handle) WHERE queued IS NOT NULL;

-- Seeing an agent acknowledges its failed ops.
ALTER TABLE failures ADD COLUMN agent TEXT;

ALTER TABLE ledger ADD COLUMN context TEXT;
-- The project, if its fleet had the agent's task.
ALTER TABLE ledger ADD COLUMN fleet TEXT;
CREATE INDEX ledger_by_time ON ledger (at);
DROP TRIGGER keep_totals;
CREATE TRIGGER keep_totals AFTER UPDATE ON ledger BEGIN
    INSERT INTO totals
    SELECT column1, new.cost - coalesce(old.cost, 0), new.input + new.output - old.input - old.output
    FROM (VALUES ('day ' || new.day), ('tree ' || new.root), ('agent ' || new.agent), ('task ' || new.project || ' ' || new.task), ('fleet ' || new.fleet)) WHERE column1 IS NOT NULL
    ON CONFLICT DO UPDATE SET cost = coalesce(cost + excluded.cost, cost, excluded.cost), tokens = tokens + excluded.tokens;
END;

-- The ledger with one row for the like calls of a day, so that a sum of it need not read every call. An empty text
-- stands for NULL, which no key can have.
CREATE TABLE daily (
    day TEXT, root TEXT, purpose TEXT, workspace TEXT, context TEXT, task TEXT, model TEXT,
    calls INTEGER, unpriced INTEGER, estimated INTEGER,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cost REAL,
    PRIMARY KEY (day, root, purpose, workspace, context, task, model)
) WITHOUT ROWID;
CREATE VIEW countable AS
SELECT id, day, coalesce(root, '') AS root, purpose, coalesce(workspace, '') AS workspace,
       coalesce(context, '') AS context, coalesce(task, '') AS task, provider || '/' || model AS model,
       cost IS NULL AS unpriced, estimated, input, output, cache_read, cache_write, coalesce(cost, 0.0) AS cost
FROM ledger;
-- A row that is inserted here adds the call `id` to `daily`, or with a `sign` of -1 takes it out.
CREATE VIEW counted (id, sign) AS SELECT NULL, NULL WHERE false;
CREATE TRIGGER count_call INSTEAD OF INSERT ON counted BEGIN
    INSERT INTO daily
    SELECT day, root, purpose, workspace, context, task, model, new.sign, new.sign * unpriced, new.sign * estimated,
           new.sign * input, new.sign * output, new.sign * cache_read, new.sign * cache_write, new.sign * cost
    FROM countable WHERE id = new.id
    ON CONFLICT DO UPDATE SET
        calls = calls + excluded.calls, unpriced = unpriced + excluded.unpriced,
        estimated = estimated + excluded.estimated, input = input + excluded.input, output = output + excluded.output,
        cache_read = cache_read + excluded.cache_read, cache_write = cache_write + excluded.cache_write,
        cost = cost + excluded.cost;
END;
CREATE TRIGGER count_new AFTER INSERT ON ledger BEGIN INSERT INTO counted VALUES (new.id, 1); END;
CREATE TRIGGER uncount_old BEFORE UPDATE ON ledger BEGIN INSERT INTO counted VALUES (old.id, -1); END;
CREATE TRIGGER count_changed AFTER UPDATE ON ledger BEGIN INSERT INTO counted VALUES (new.id, 1); END;
INSERT INTO counted SELECT id, 1 FROM ledger;

-- The work that has passed a gate. `delivered` is what a board shows of it, and `record` is all of it.
CREATE TABLE deliveries (
    job TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    project TEXT NOT NULL,
    task TEXT,
    "commit" TEXT,
    delivered TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (project, "commit")
);
CREATE INDEX deliveries_by_time ON deliveries (at);

-- The first of the ports that each worktree has to itself.
CREATE TABLE ports (worktree TEXT PRIMARY KEY, first INTEGER NOT NULL UNIQUE) WITHOUT ROWID;

-- For each agent or task, and each of its signals, the evidence for which `notify.command` last ran. A fleet
-- that is held up is here under its project.
CREATE TABLE notified (handle TEXT, signal TEXT, evidence TEXT NOT NULL, PRIMARY KEY (handle, signal)) WITHOUT ROWID;
