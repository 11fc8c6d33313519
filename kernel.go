package tritfmt

// Kernels returns the names of the kernels that this CPU can run, best first.
// The last is always "generic".
func Kernels() []string { return []string{"generic"} }
