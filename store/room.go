package store

// Unused returns the size of the database's free pages, which [DB.Compact] gives back.
func (db *DB) Unused() (size int64, err error) {
	err = db.sql.QueryRow("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size").Scan(&size)
	return size, db.explain(err)
}
