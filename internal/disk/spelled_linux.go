package disk

func spelled(name string) string { return name }
