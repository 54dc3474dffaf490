-- name: CreateImport :one
INSERT INTO imports (file_name, actor, note) VALUES (@file_name, @actor, @note) RETURNING id;

-- name: AddImportRows :many
-- Returns the rows that this import had already staged. The update changes nothing, but makes RETURNING include them.
WITH input AS (
    SELECT unnest(@charge_ids::text[]) AS charge_id, unnest(@lines::bigint[]) AS line, unnest(@requests::bytea[]) AS request
), stored AS (
    INSERT INTO import_rows AS existing (charge_id, import_id, line, request)
    SELECT input.charge_id, @import_id, input.line, input.request FROM input
    ON CONFLICT (charge_id, import_id) DO UPDATE SET line = existing.line
    RETURNING existing.request, existing.xmax::text <> '0' AS existed
)
SELECT stored.request FROM stored WHERE stored.existed;

-- name: ListImportRows :many
-- The first comparison saves the lookup while there is only one import.
SELECT r.number, r.line, r.request, i.file_name, i.actor, i.note
FROM (SELECT * FROM import_rows own
      WHERE own.number > @after AND CASE WHEN own.import_id = (SELECT min(id) FROM imports) THEN true
          ELSE own.import_id = (SELECT o.import_id FROM import_rows o WHERE o.charge_id = own.charge_id ORDER BY o.import_id LIMIT 1) END
      ORDER BY own.number LIMIT @row_limit) r
JOIN imports i ON i.id = r.import_id
ORDER BY r.number;

-- name: FindImportRow :one
SELECT r.number, r.line, r.request, i.file_name, i.actor, i.note
FROM (SELECT * FROM import_rows WHERE charge_id = @charge_id ORDER BY import_id LIMIT 1) r
JOIN imports i ON i.id = r.import_id;

-- name: DeleteImportRows :exec
-- A table that was just filled has no statistics. For a whole array of ids, the planner would scan all of it for each page.
DELETE FROM import_rows WHERE ctid = ANY (ARRAY(
    SELECT r.ctid FROM (SELECT unnest(@charge_ids::text[]) AS id) listed,
    LATERAL (SELECT ctid FROM import_rows WHERE charge_id = listed.id OFFSET 0) r));

-- name: DeleteFinishedImports :exec
DELETE FROM imports WHERE NOT EXISTS (SELECT FROM import_rows r WHERE r.import_id = imports.id);
