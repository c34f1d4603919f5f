-- From format 4. The sweeper fills the new columns in.
ALTER TABLE summaries ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';
ALTER TABLE summaries ADD COLUMN costs TEXT NOT NULL DEFAULT '[]';
ALTER TABLE summaries ADD COLUMN origin TEXT;
ALTER TABLE summaries ADD COLUMN outcome TEXT;
CREATE INDEX summaries_by_origin ON summaries (origin, started, run) WHERE origin IS NOT NULL;

CREATE TABLE totals (
    namespace  TEXT    NOT NULL,
    day        INTEGER NOT NULL,
    cost_group TEXT    NOT NULL,
    usage      TEXT    NOT NULL,
    PRIMARY KEY (namespace, day, cost_group)
) STRICT, WITHOUT ROWID;

-- Of a log's erased commits, only the last keeps a row.
DELETE FROM commits WHERE length(body) = 0 AND EXISTS (
    SELECT 1 FROM commits AS next
    WHERE next.run = commits.run AND next.seq > commits.seq AND length(next.body) = 0
);
