package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

const (
	barWidth    = 20
	redrawEvery = 100 * time.Millisecond
)

// A bar shows one pass after another on a line of the terminal.
type bar struct {
	out            io.Writer // nil if there is no terminal
	stage          string
	started, drawn time.Time
	width          int // of the text on the line
}

// withBar returns a context whose progress is drawn if stderr is a terminal.
// Clear the bar before printing anything else.
func (c *console) withBar(ctx context.Context) (context.Context, *bar) {
	b := c.newBar()
	return progress.With(ctx, b.update), b
}

func (c *console) newBar() *bar {
	if isTerminal(c.stderr) {
		return &bar{out: c.stderr}
	}
	return new(bar)
}

// isTerminal reports whether a stream is a character device, as terminals are.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (b *bar) begin(stage string) {
	b.stage, b.started, b.drawn = stage, time.Now(), time.Time{}
}

// show is begin and update in one: a stage begins with nothing done.
func (b *bar) show(stage string, done, total int64) {
	if done == 0 {
		b.begin(stage)
	}
	b.update(done, total)
}

func (b *bar) update(done, total int64) {
	now := time.Now()
	tooSoon := now.Sub(b.drawn) < redrawEvery && done < total
	if b.out == nil || tooSoon || done == 0 {
		return
	}
	line := barLine(b.stage, done, total, now.Sub(b.started))
	b.drawn, b.width = now, max(b.width, len(line))
	fmt.Fprintf(b.out, "\r%-*s", b.width, line)
}

func (b *bar) clear() {
	if b.width > 0 {
		fmt.Fprintf(b.out, "\r%*s\r", b.width, "")
		b.width = 0
	}
}

func barLine(stage string, done, total int64, elapsed time.Duration) string {
	share := float64(done) / float64(total)
	rate := float64(done) / max(elapsed, time.Microsecond).Seconds()
	left := time.Duration(float64(total-done) / rate * float64(time.Second)).Round(time.Second)
	return fmt.Sprintf("%-9s [%-*s] %3d%%  %s/s  %v left",
		stage, barWidth, strings.Repeat("=", int(share*barWidth)), int(share*100), byteCount(int64(rate)), left)
}
