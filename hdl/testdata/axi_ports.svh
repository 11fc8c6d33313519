// A tritcore_axi with 32 address bits, and a signal for each port but aclk.
logic aresetn, s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready;
logic m_axi_awready, m_axi_wready, m_axi_bid, m_axi_bvalid, m_axi_arready, m_axi_rid, m_axi_rlast, m_axi_rvalid;
logic [1:0] m_axi_bresp, m_axi_rresp;
logic [3:0] s_axil_wstrb;
logic [5:0] s_axil_awaddr, s_axil_araddr;
logic [31:0] s_axil_wdata;
logic [127:0] m_axi_rdata;

wire irq, s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid;
wire m_axi_awid, m_axi_awvalid, m_axi_wlast, m_axi_wvalid, m_axi_bready, m_axi_arid, m_axi_arvalid, m_axi_rready;
wire [1:0] s_axil_bresp, s_axil_rresp, m_axi_awburst, m_axi_arburst;
wire [2:0] m_axi_awsize, m_axi_awprot, m_axi_arsize, m_axi_arprot;
wire [3:0] m_axi_awcache, m_axi_arcache;
wire [7:0] m_axi_awlen, m_axi_arlen;
wire [15:0] m_axi_wstrb;
wire [31:0] s_axil_rdata, m_axi_awaddr, m_axi_araddr;
wire [127:0] m_axi_wdata;

tritcore_axi accelerator (.*);
