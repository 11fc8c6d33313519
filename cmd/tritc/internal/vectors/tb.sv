// Made by tritc vectors, from tensor {{tensor}} and seed {{seed}}.
//
// tb sends x.hex and w.hex through tritcore, stalls all three streams at random,
// and compares the sums with y.hex. Build it with tritfmt's hdl/rtl/*.sv, and run
// it in the folder that holds the three files.
`default_nettype none

module tb #(
    parameter integer ADD_SUB = 0
);
  localparam integer ROWS = {{rows}};
  localparam integer COLS = {{cols}};
  localparam integer ROW_BEATS = (COLS + 63) / 64;
  localparam integer X_WORDS = 8 * ROW_BEATS;
  localparam integer W_WORDS = ROWS * ROW_BEATS;
  localparam integer PATIENCE = 1000;  // cycles without a transfer
  localparam integer AFTERMATH = 100;  // cycles to watch for a sum too many

  logic [63:0] x[0:X_WORDS-1];
  logic [127:0] w[0:W_WORDS-1];
  logic [31:0] y[0:ROWS-1];
  integer x_at = 0, w_at = 0, y_at = 0, idle = 0;

  logic clk = 1'b0, rst = 1'b1;
  logic s_x_tvalid = 1'b0, s_w_tvalid = 1'b0, m_y_tready = 1'b0;
  logic [63:0] s_x_tdata;
  logic [127:0] s_w_tdata;
  logic s_x_tlast, s_w_tlast;
  wire [31:0] m_y_tdata;
  wire s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid, err;

  tritcore #(.MAX_COLS(COLS), .ADD_SUB(ADD_SUB)) core (.*);

  task automatic fail(input string why);
    $display("FAIL: %s", why);
    $fatal(1);
  endtask

  // A simulator only warns of a file that is missing or short, and zeros would agree with zeros.
  task automatic check_length(input string name, input integer words);
    integer file, found;
    logic [127:0] unused_word;
    file  = $fopen(name, "r");
    found = 0;
    if (file != 0) begin
      while ($fscanf(file, "%h", unused_word) == 1) found = found + 1;
      $fclose(file);
    end
    if (found != words) fail($sformatf("%s has %0d words, want %0d", name, found, words));
  endtask

  initial begin
    check_length("x.hex", X_WORDS);
    check_length("w.hex", W_WORDS);
    check_length("y.hex", ROWS);
    $readmemh("x.hex", x);
    $readmemh("w.hex", w);
    $readmemh("y.hex", y);
    forever #5 clk = !clk;
  end

  // A linear congruential generator, so that every simulator stalls alike.
  logic [31:0] noise = 32'd1;
  logic [7:0] cycle = 8'd0;

  always @(posedge clk) begin
    rst   <= 1'b0;
    noise <= noise * 32'd1664525 + 32'd1013904223;
    cycle <= cycle + 1'b1;
    idle  <= idle + 1;

    // A source keeps its offer until that is taken.
    if (!rst && (!s_x_tvalid || s_x_tready)) begin
      s_x_tvalid <= 1'b0;
      if (x_at < X_WORDS && noise[31:30] != 0) begin
        {s_x_tvalid, s_x_tlast, s_x_tdata} <= {1'b1, x_at == X_WORDS - 1, x[x_at]};
        x_at <= x_at + 1;
        idle <= 0;
      end
    end
    if (!rst && (!s_w_tvalid || s_w_tready)) begin
      s_w_tvalid <= 1'b0;
      if (w_at < W_WORDS && noise[29:28] != 0) begin
        {s_w_tvalid, s_w_tlast, s_w_tdata} <= {1'b1, w_at == W_WORDS - 1, w[w_at]};
        w_at <= w_at + 1;
        idle <= 0;
      end
    end
    // The long stalls back the sums up into the core.
    m_y_tready <= noise[27:26] != 0 && cycle[7:6] != 2'b11;

    if (!rst) begin
      if (err !== 1'b0) fail("err is not low");
      else if (m_y_tvalid && m_y_tready) begin
        if (y_at == ROWS) fail("a sum after the last");
        else if (m_y_tdata !== y[y_at]) fail($sformatf("row %0d is %h, want %h", y_at, m_y_tdata, y[y_at]));
        else if (m_y_tlast !== (y_at == ROWS - 1)) fail($sformatf("m_y_tlast is wrong in row %0d", y_at));
        y_at <= y_at + 1;
        idle <= 0;
      end else if (y_at == ROWS && idle >= AFTERMATH) begin
        $display("PASS: %0d sums of %0d columns", ROWS, COLS);
        $finish;
      end else if (idle >= PATIENCE) fail($sformatf("stuck after %0d of %0d sums", y_at, ROWS));
    end
  end
endmodule

`default_nettype wire
