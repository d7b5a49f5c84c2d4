<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
 "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<!-- The objects /org/yog/Yog1/agent/HANDLE, on the session bus as org.yog.Yog1. docs/dbus.md gives the options and records. -->
<node>
  <interface name="org.yog.Yog1.Agent">
    <property name="Attention" type="as" access="read"/>
    <property name="Directory" type="s" access="read"/>
    <property name="Handle" type="s" access="read"/>
    <property name="Id" type="s" access="read"/>
    <property name="LastSaid" type="s" access="read"/>
    <property name="Model" type="s" access="read"/>
    <property name="Name" type="s" access="read"/>
    <property name="Nudgeable" type="b" access="read"/>
    <property name="Parent" type="s" access="read"/>
    <property name="State" type="s" access="read"/>
    <property name="Stoppable" type="b" access="read"/>
    <property name="Title" type="s" access="read"/>
    <property name="UpdatedUsec" type="x" access="read"/>
    <property name="Why" type="s" access="read"/>
    <property name="Workspace" type="s" access="read"/>
  </interface>
</node>
