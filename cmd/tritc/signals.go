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
// After stop, a signal kills.
func (c *console) interruptible() (ctx context.Context, stop context.CancelFunc) {
	ctx, release := signal.NotifyContext(context.Background(), append(terminations(), os.Interrupt)...)
	isWriting := func() bool { return c.writing.Load() > 0 }
	dismiss := watchdog(ctx, isWriting, func() {})
	c.atReturn(dismiss)
	return ctx, func() {
		if ctx.Err() == nil { // no signal has come, so a slow write is no reason to exit
			dismiss()
		}
		release()
	}
}

// abortable returns a context that ends on Ctrl-C or a request to terminate. If the command
// has not returned soon after, it is stuck in a write or a long step, and the process exits.
func (c *console) abortable() context.Context {
	return c.abortOn(append(terminations(), os.Interrupt), func() {})
}

// abortOn is abortable for a choice of signals, and with a last thing to do before an exit.
func (c *console) abortOn(signals []os.Signal, beforeExit func()) context.Context {
	ctx, release := signal.NotifyContext(context.Background(), signals...)
	c.atReturn(watchdog(ctx, always, beforeExit))
	c.atReturn(release)
	return ctx
}

const (
	abortGrace   = 1200 * time.Millisecond // how long a command may look stuck after a signal
	lookInterval = abortGrace / 10
)

// watchdog ends the process if, once ctx has ended, looksStuck holds for the whole of abortGrace.
// It keeps watch until dismiss is called.
func watchdog(ctx context.Context, looksStuck func() bool, beforeExit func()) (dismiss func()) {
	var dismissed atomic.Bool
	context.AfterFunc(ctx, func() {
		for lastProgress := time.Now(); !dismissed.Load(); time.Sleep(lookInterval) {
			if !looksStuck() {
				lastProgress = time.Now()
			} else if time.Since(lastProgress) >= abortGrace {
				beforeExit()
				os.Exit(exitFailed)
			}
		}
	})
	return func() { dismissed.Store(true) }
}

func always() bool { return true }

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
	dismiss := watchdog(ctx, always, i.beforeExit)
	return ctx, func() {
		i.set(nil)
		dismiss()
		cancel()
	}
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
