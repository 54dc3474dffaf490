package ledger

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

// The queries in this file read the system catalog, which sqlc cannot check.
const missingPrivilegesQuery = `
SELECT coalesce(array_agg(name ORDER BY name), '{}') FROM unnest($1::text[]) AS name
WHERE EXISTS (SELECT FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege WHERE NOT has_table_privilege(name, privilege))`

// CheckPrivileges returns an error that names the privileges that the role lacks to use the tables or, with toMigrate, to create them.
func (l *Ledger) CheckPrivileges(ctx context.Context, toMigrate bool) error {
	if toMigrate {
		var allowed bool
		err := l.pool.QueryRow(ctx, "SELECT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)").Scan(&allowed)
		if err == nil && !allowed {
			err = fmt.Errorf("%w: the role may not create tables; grant it CREATE on the schema, or run `ehbilling migrate` as the owner", ErrUnusable)
		}
		return err
	}
	tables, err := listTableNames()
	if err != nil {
		return err
	}
	var missing []string
	if err := l.pool.QueryRow(ctx, missingPrivilegesQuery, tables).Scan(&missing); err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("%w: grant the role SELECT, INSERT, UPDATE and DELETE on %s", ErrUnusable, strings.Join(missing, ", "))
}

var createTablePattern = regexp.MustCompile(`(?im)^CREATE (?:UNLOGGED )?TABLE (\w+)`)

// listTableNames parses the migrations, because the schema may also contain other programs' tables.
func listTableNames() (names []string, err error) {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	for _, file := range files {
		text, err := migrations.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for _, match := range createTablePattern.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
	}
	return names, err
}
