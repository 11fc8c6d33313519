package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// terminations returns the signals, other than Ctrl-C, that ask a process to end.
func terminations() []os.Signal {
	if hangUp := syscall.Signal(1); !signal.Ignored(hangUp) { // SIGHUP, unless under nohup
		return []os.Signal{syscall.SIGTERM, hangUp}
	}
	return []os.Signal{syscall.SIGTERM}
}

// interruptible returns a context that ends on Ctrl-C or a request to
// terminate, for commands that must clean up. They may take their time over that,
// but one that stays in a write to its output exits. Other commands simply die.
func (c *console) interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), append(terminations(), os.Interrupt)...)
	var returned atomic.Bool
	c.atReturn(func() { returned.Store(true) })
	forget := context.AfterFunc(ctx, func() {
		const looks = 10
		for stuck := 0; !returned.Load(); time.Sleep(abortGrace / looks) {
			if stuck++; c.writing.Load() == 0 {
				stuck = 0
			} else if stuck > looks {
				os.Exit(exitFailed)
			}
		}
	})
	return ctx, func() {
		if ctx.Err() == nil { // no signal has come, and from here on one kills
			forget()
		}
		stop()
	}
}

// abortGrace is how long a command that has nothing to clean up gets to end by itself.
const abortGrace = 1200 * time.Millisecond

// abortable returns a context that ends on Ctrl-C or a request to terminate. If the command
// has not returned soon after, it is stuck in a write or a long step, and the process exits.
func (c *console) abortable() context.Context {
	return c.abortOn(append(terminations(), os.Interrupt), func() {})
}

// abortOn is abortable for a choice of signals, and with a last thing to do before an exit.
func (c *console) abortOn(signals []os.Signal, beforeExit func()) context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	returned := exitIfStuck(ctx, beforeExit)
	c.atReturn(func() { returned(); stop() })
	return ctx
}

// exitIfStuck ends the process, unless done is called before ctx ends or soon after.
func exitIfStuck(ctx context.Context, beforeExit func()) (done func()) {
	finished := make(chan struct{})
	context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(abortGrace):
			beforeExit()
			os.Exit(exitFailed)
		}
	})
	return func() { close(finished) }
}

// An interrupter turns Ctrl-C into the end of the answer in progress. It stays
// in place between answers, so that a late Ctrl-C does not lose the conversation.
type interrupter struct {
	signals    chan os.Signal
	beforeExit func()
	mu         sync.Mutex
	cancel     context.CancelFunc // nil between answers
}

func catchInterrupts(beforeExit func()) *interrupter {
	i := &interrupter{signals: make(chan os.Signal, 1), beforeExit: beforeExit}
	signal.Notify(i.signals, os.Interrupt)
	go func() {
		for range i.signals {
			i.mu.Lock()
			if i.cancel != nil {
				i.cancel()
			}
			i.mu.Unlock()
		}
	}()
	return i
}

// during returns a context that Ctrl-C ends, until done is called.
func (i *interrupter) during(parent context.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancel(parent)
	i.set(cancel)
	returned := exitIfStuck(ctx, i.beforeExit)
	return ctx, func() { i.set(nil); returned(); cancel() }
}

func (i *interrupter) exit() {
	i.beforeExit()
	os.Exit(exitFailed)
}

// set says what Ctrl-C does from now on; nil is nothing.
func (i *interrupter) set(cancel func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.cancel = cancel
}

func (i *interrupter) stop() {
	signal.Stop(i.signals)
	close(i.signals)
}
