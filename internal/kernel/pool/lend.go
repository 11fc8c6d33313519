package pool

// Of returns the pool of a *tritfmt.Engine, for code in this module whose tasks need to know their worker.
// Nothing else may use the engine while the pool runs. The root package sets Of, as it cannot be imported from here.
var Of func(engine any) *Pool
