package pool

// A job is its number in the high 32 bits, and how many tasks it has in the low ones.
// Each active worker owns an even share of those tasks.
type job uint64

// maxTasks is the most in one job. A share's claims must fit their bits.
const maxTasks = 1<<claimBits - 1

func newJob(number uint32, tasks int) job { return job(number)<<32 | job(tasks) }

func (j job) number() uint32 { return uint32(j >> 32) }
func (j job) tasks() int     { return int(uint32(j)) }

// The claims on a share are one word: the number of their job in the high 32 bits,
// then how many tasks have been taken from the front, and how many from the back.
const (
	claimBits = 16
	fromBack  = 1
	fromFront = 1 << claimBits
)

// claim takes one task from the owner's share of a job. The owner takes from
// the front, so that it reads memory in order, and others steal from the back.
func (p *Pool) claim(j job, owner int, front bool) (index int, ok bool) {
	active := int64(p.active(j))
	first := int(int64(owner) * int64(j.tasks()) / active)
	end := int(int64(owner+1) * int64(j.tasks()) / active)
	word := &p.workers[owner].taken
	for {
		seen := word.Load()
		claims := seen
		if uint32(seen>>32) != j.number() {
			if p.job() != j {
				return 0, false // the job is over, and these claims may be a later one's
			}
			claims = uint64(j.number()) << 32 // nobody has come to this share yet
		}
		next := first + int(claims/fromFront&maxTasks)
		last := end - 1 - int(claims&maxTasks)
		switch {
		case next > last:
			return 0, false
		case front && word.CompareAndSwap(seen, claims+fromFront):
			return next, true
		case !front && word.CompareAndSwap(seen, claims+fromBack):
			return last, true
		}
	}
}
