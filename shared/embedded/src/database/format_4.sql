-- Bodies sit in rowid tables, where a new row is appended whatever its key is.
CREATE TABLE commits (
    run  BLOB    NOT NULL,
    seq  INTEGER NOT NULL,
    body BLOB    NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT;

CREATE TABLE outcomes (
    key  TEXT NOT NULL PRIMARY KEY,
    body BLOB NOT NULL
) STRICT;

CREATE TABLE documents (
    key     TEXT    NOT NULL PRIMARY KEY,
    version INTEGER NOT NULL,
    body    BLOB    NOT NULL
) STRICT;

-- Holds open runs only. A scan each minute costs less than an index on every write.
CREATE TABLE wakes (
    run     TEXT    NOT NULL PRIMARY KEY,
    version INTEGER NOT NULL,
    at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE offers (
    queue TEXT    NOT NULL,
    since INTEGER NOT NULL,
    run   TEXT    NOT NULL,
    call  INTEGER NOT NULL,
    PRIMARY KEY (queue, since, run, call)
) STRICT, WITHOUT ROWID;

CREATE TABLE summaries (
    run            TEXT    NOT NULL PRIMARY KEY,
    seq            INTEGER NOT NULL,
    name           TEXT    NOT NULL,
    version        INTEGER NOT NULL,
    status         TEXT    NOT NULL,
    correlation_id TEXT,
    parent         TEXT,
    priority       INTEGER NOT NULL,
    started        INTEGER NOT NULL,
    updated        INTEGER NOT NULL,
    ended          INTEGER NOT NULL,
    input          TEXT    NOT NULL,
    output         TEXT    NOT NULL,
    reason         TEXT,
    failed_refs    TEXT    NOT NULL,
    client         TEXT,
    state          TEXT,
    changed        INTEGER NOT NULL DEFAULT 0,
    namespace      TEXT    NOT NULL DEFAULT 'default',
    asks           TEXT
) STRICT;

CREATE INDEX summaries_by_start ON summaries (started, run);
CREATE INDEX summaries_by_name ON summaries (name, started, run);
CREATE INDEX summaries_by_status ON summaries (status, started, run);
CREATE INDEX summaries_by_correlation ON summaries (correlation_id, started, run)
    WHERE correlation_id IS NOT NULL;
CREATE INDEX summaries_by_parent ON summaries (parent, started, run)
    WHERE parent IS NOT NULL;
-- For A2A's list of a client's tasks.
CREATE INDEX summaries_by_client ON summaries (client, name, changed, run)
    WHERE client IS NOT NULL;
-- For the inbox's list of the runs that wait for a person.
CREATE INDEX summaries_by_asks ON summaries (namespace, asks, updated, run, name)
    WHERE asks IS NOT NULL;

-- Gives the usual listings their totals without counting every run.
CREATE TABLE tallies (
    namespace TEXT    NOT NULL,
    name      TEXT    NOT NULL,
    status    TEXT    NOT NULL,
    runs      INTEGER NOT NULL,
    PRIMARY KEY (namespace, name, status)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER tally_insert AFTER INSERT ON summaries BEGIN
    INSERT INTO tallies VALUES (new.namespace, new.name, new.status, 1)
        ON CONFLICT DO UPDATE SET runs = runs + 1;
END;

CREATE TRIGGER tally_update AFTER UPDATE ON summaries
WHEN (old.name, old.status) <> (new.name, new.status) BEGIN
    UPDATE tallies SET runs = runs - 1
        WHERE (namespace, name, status) = (old.namespace, old.name, old.status);
    INSERT INTO tallies VALUES (new.namespace, new.name, new.status, 1)
        ON CONFLICT DO UPDATE SET runs = runs + 1;
END;

CREATE TRIGGER tally_delete AFTER DELETE ON summaries BEGIN
    UPDATE tallies SET runs = runs - 1
        WHERE (namespace, name, status) = (old.namespace, old.name, old.status);
END;
