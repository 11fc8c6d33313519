package hdl_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
)

// On a board, the device would be the hardware's registers and memory.
func ExampleDriver() {
	const memoryBytes = 1 << 20
	device, err := hdl.NewAccelerator(8192, make([]byte, memoryBytes))
	if err != nil {
		log.Fatal(err)
	}
	driver, err := hdl.NewDriver(device, 0, memoryBytes)
	if err != nil {
		log.Fatal(err)
	}
	m, err := tritfmt.Pack([]int8{+1, 0, -1, -1, -1, +1}, 2, 3, 1)
	if err != nil {
		log.Fatal(err)
	}
	y := make([]int32, m.Rows())
	if err := driver.Mul(context.Background(), []int8{10, 20, -128}, tritfmt.Product{W: m, Y: y}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(y)
	// Output: [138 -158]
}

func ExampleRun() {
	m, err := tritfmt.Pack([]int8{
		+1, 0, -1,
		-1, -1, +1,
	}, 2, 3, 1)
	if err != nil {
		log.Fatal(err)
	}
	y, cycles, err := hdl.Run(m, []int8{10, 20, -128})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y, "in", cycles, "cycles")
	// Output: [138 -158] in 22 cycles
}

// One row of one beat, which subtracts column 1 from column 0. The beat is on
// offer from the start; the core takes it once it has the vector.
func ExampleCore() {
	core, err := hdl.NewCore(8192)
	if err != nil {
		log.Fatal(err)
	}
	vector := []uint64{0x02_07, 0, 0, 0, 0, 0, 0, 0} // 7, 2, and zeros up to a whole beat
	in := hdl.Inputs{WPos: 0b01, WNeg: 0b10, WLast: true, WValid: true, YReady: true}

	for cycle := 0; !core.Outputs().YValid; cycle++ {
		in.XValid, in.XLast = len(vector) > 0, len(vector) == 1
		if in.XValid {
			in.XData = vector[0]
		}
		out := core.Outputs()
		core.Step(in)
		if in.XValid && out.XReady {
			vector = vector[1:]
		}
		if in.WValid && out.WReady {
			fmt.Println("beat taken in cycle", cycle)
			in.WValid = false
		}
	}
	fmt.Println("sum:", core.Outputs().YData)
	// Output:
	// beat taken in cycle 10
	// sum: 5
}
