<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
 "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<!-- The object /org/yog/Yog1, on the session bus as org.yog.Yog1. docs/dbus.md gives the options and records. -->
<node>
  <interface name="org.yog.Yog1.Agents">
    <method name="Start">
      <arg name="goal" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Message">
      <arg name="agent" type="s" direction="in"/>
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Interrupt">
      <arg name="agent" type="s" direction="in"/>
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Stop">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Nudge">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Resume">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Compact">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Scan">
      <arg name="workspace" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Fork">
      <arg name="agent" type="s" direction="in"/>
      <arg name="goal" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Retarget">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SetWorkflow">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SwitchModel">
      <arg name="agent" type="s" direction="in"/>
      <arg name="model" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Undo">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Merge">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Discard">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Delete">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Flag">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Seen">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Get">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Step">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="List">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Attention">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Transcript">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Follow">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Steps">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Inbox">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Files">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Diff">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Checkpoints">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Usage">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <signal name="Changed">
      <arg name="agent" type="a{sv}"/>
    </signal>
    <signal name="Output">
      <arg name="piece" type="a{sv}"/>
    </signal>
  </interface>
  <interface name="org.yog.Yog1.Jobs">
    <method name="Send">
      <arg name="job" type="s" direction="in"/>
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Resize">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Kill">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Restart">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Get">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Poll">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Screen">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Page">
      <arg name="handle" type="s" direction="in"/>
      <arg name="operation" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="List">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Run">
      <arg name="command" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Attach">
      <arg name="job" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="fd" type="h" direction="out"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <signal name="Changed">
      <arg name="job" type="a{sv}"/>
    </signal>
  </interface>
  <interface name="org.yog.Yog1.Manager">
    <method name="Ack">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Note">
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Gc">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="EnableMeaning">
      <arg name="model" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="DisableMeaning">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Meaning">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="OpenWeb">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="CloseWeb">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Reload">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Resolve">
      <arg name="handle" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Status">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Report">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="History">
      <arg name="kind" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Ops">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Search">
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Dump">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Doctor">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <signal name="Op">
      <arg name="row" type="a{sv}"/>
    </signal>
    <property name="Attention" type="u" access="read"/>
    <property name="Running" type="u" access="read"/>
    <property name="Version" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="const"/>
    </property>
  </interface>
  <interface name="org.yog.Yog1.Policy">
    <method name="Answer">
      <arg name="agent" type="s" direction="in"/>
      <arg name="verdict" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Forget">
      <arg name="answer" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Allow">
      <arg name="path" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="AllowMcp">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SetMcpKey">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Revoke">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Restore">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Arm">
      <arg name="provider" type="s" direction="in"/>
      <arg name="model" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Disarm">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SetPrice">
      <arg name="provider" type="s" direction="in"/>
      <arg name="model" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SetCeiling">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SetBudget">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Rules">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="McpServers">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Verdicts">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Spend">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Prices">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <signal name="Verdict">
      <arg name="row" type="a{sv}"/>
    </signal>
  </interface>
  <interface name="org.yog.Yog1.Workspaces">
    <method name="Create">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Delete">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="AddProvider">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="RemoveProvider">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SetModel">
      <arg name="provider" type="s" direction="in"/>
      <arg name="model" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="WriteConfig">
      <arg name="path" type="s" direction="in"/>
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="SettleProposal">
      <arg name="proposal" type="s" direction="in"/>
      <arg name="decision" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="List">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Providers">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Models">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Engines">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Roles">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="ReadConfig">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Proposals">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
  </interface>
  <interface name="org.yog.Yog1.Tasks">
    <method name="Create">
      <arg name="title" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Update">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Import">
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Reopen">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Claim">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Unclaim">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Close">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Fan">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Deliver">
      <arg name="agent" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Retire">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Share">
      <arg name="remote" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="StartFleet">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="StopFleet">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Get">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <method name="Board">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Diff">
      <arg name="task" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <method name="Fleets">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="results" type="aa{sv}" direction="out"/>
    </method>
    <signal name="Changed">
      <arg name="task" type="a{sv}"/>
    </signal>
  </interface>
</node>
