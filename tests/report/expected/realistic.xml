<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="perfgate: main (1a2b3c4) → tiling (5d6e7f8) on NVIDIA H100" time="0" tests="10" failures="3" errors="0" skipped="1">
    <testcase classname="scan" name="all cases">
      <properties>
        <property name="verdict" value="broken" />
        <property name="exit_code" value="1" />
        <property name="machine" value="h100" />
      </properties>
      <failure type="broken" message="broken">kernels/scan/scan.cu:12: head does not compile
scan.cu(12): error: identifier "blockDimx" is undefined
    int i = blockDimx;
            ^</failure>
    </testcase>
    <testcase classname="matmul" name="large">
      <properties>
        <property name="verdict" value="slower" />
        <property name="exit_code" value="1" />
        <property name="clock" value="device" />
        <property name="change" value="0.052" />
        <property name="p" value="3e-12" />
        <property name="threshold" value="0.01" />
        <property name="interval_low" value="0.049" />
        <property name="interval_high" value="0.055" />
        <property name="base_median_ns" value="276000.0" />
        <property name="base_samples" value="3" />
        <property name="head_median_ns" value="290352.0" />
        <property name="head_samples" value="3" />
        <property name="values" value="M=2048" />
        <property name="machine" value="h100" />
      </properties>
      <failure type="slower" message="1.05x slower +5.2%">head spills 48 bytes of registers to local memory and base spills none; try a smaller tile</failure>
    </testcase>
    <testcase classname="reduce" name="large vs pin 9f8e7d6">
      <properties>
        <property name="verdict" value="slower" />
        <property name="exit_code" value="1" />
        <property name="pin" value="9f8e7d6000000000000000000000000000000000" />
        <property name="clock" value="device" />
        <property name="change" value="0.081" />
        <property name="p" value="0.0" />
        <property name="threshold" value="0.01" />
        <property name="interval_low" value="0.078" />
        <property name="interval_high" value="0.084" />
        <property name="base_median_ns" value="45000.0" />
        <property name="base_samples" value="3" />
        <property name="head_median_ns" value="48645.0" />
        <property name="head_samples" value="3" />
        <property name="machine" value="h100" />
      </properties>
      <failure type="slower" message="1.08x slower +8.1%" />
    </testcase>
    <testcase classname="softmax" name="rows">
      <properties>
        <property name="verdict" value="slower" />
        <property name="exit_code" value="0" />
        <property name="accepted" value="needs a scratch buffer" />
        <property name="clock" value="call" />
        <property name="change" value="1.77" />
        <property name="p" value="2e-17" />
        <property name="threshold" value="0.01" />
        <property name="interval_low" value="1.73" />
        <property name="interval_high" value="1.81" />
        <property name="base_median_ns" value="18400.0" />
        <property name="base_samples" value="3" />
        <property name="head_median_ns" value="50968.0" />
        <property name="head_samples" value="3" />
        <property name="machine" value="h100" />
      </properties>
    </testcase>
    <testcase classname="matmul" name="small">
      <properties>
        <property name="verdict" value="inconclusive" />
        <property name="exit_code" value="0" />
        <property name="clock" value="device" />
        <property name="change" value="0.011" />
        <property name="p" value="0.004" />
        <property name="threshold" value="0.01" />
        <property name="interval_low" value="-0.001" />
        <property name="interval_high" value="0.023" />
        <property name="base_median_ns" value="7900.0" />
        <property name="base_samples" value="3" />
        <property name="head_median_ns" value="7987.0" />
        <property name="head_samples" value="3" />
        <property name="machine" value="h100" />
      </properties>
      <system-out>head spills 48 bytes of registers to local memory and base spills none; try a smaller tile</system-out>
    </testcase>
    <testcase classname="transpose" name="square">
      <properties>
        <property name="verdict" value="faster" />
        <property name="exit_code" value="0" />
        <property name="clock" value="device" />
        <property name="change" value="-0.565" />
        <property name="p" value="7e-18" />
        <property name="threshold" value="0.01" />
        <property name="interval_low" value="-0.568" />
        <property name="interval_high" value="-0.562" />
        <property name="base_median_ns" value="1240000.0" />
        <property name="base_samples" value="3" />
        <property name="head_median_ns" value="539400.0" />
        <property name="head_samples" value="3" />
        <property name="machine" value="h100" />
      </properties>
    </testcase>
    <testcase classname="gelu" name="1e5">
      <properties>
        <property name="verdict" value="new" />
        <property name="exit_code" value="0" />
        <property name="clock" value="device" />
        <property name="head_median_ns" value="1504.0" />
        <property name="head_samples" value="1" />
        <property name="machine" value="h100" />
      </properties>
    </testcase>
    <testcase classname="reduce" name="large">
      <properties>
        <property name="verdict" value="same" />
        <property name="exit_code" value="0" />
        <property name="clock" value="device" />
        <property name="change" value="0.0012" />
        <property name="p" value="0.43" />
        <property name="threshold" value="0.01" />
        <property name="interval_low" value="-0.0018" />
        <property name="interval_high" value="0.0042" />
        <property name="base_median_ns" value="48500.0" />
        <property name="base_samples" value="3" />
        <property name="head_median_ns" value="48558.0" />
        <property name="head_samples" value="3" />
        <property name="machine" value="h100" />
      </properties>
    </testcase>
    <testcase classname="wgmma" name="all cases">
      <properties>
        <property name="verdict" value="skipped" />
        <property name="exit_code" value="0" />
        <property name="machine" value="h100" />
      </properties>
      <skipped message="skipped" />
    </testcase>
    <testcase classname="saxpy" name="all cases">
      <properties>
        <property name="verdict" value="identical" />
        <property name="exit_code" value="0" />
        <property name="machine" value="h100" />
      </properties>
    </testcase>
    <system-out>Failed: 1 broken, 2 slower.
uv.lock changed, but both sides ran in one environment</system-out>
  </testsuite>
</testsuites>
