"""A WebKitGTK browser for WebDriver. Its arguments are a profile folder and a proxy.

WebKit's own MiniBrowser keeps nothing on disk while it is automated, so it
cannot show what survives a restart.
"""

import sys

import gi

gi.require_version("Gtk", "3.0")
gi.require_version("WebKit2", "4.1")
from gi.repository import Gtk, WebKit2

profile, proxy = sys.argv[1:3]
data = WebKit2.WebsiteDataManager(base_data_directory=profile, base_cache_directory=profile)
data.set_network_proxy_settings(
    WebKit2.NetworkProxyMode.CUSTOM, WebKit2.NetworkProxySettings(proxy, ["localhost", "127.0.0.1"])
)
context = WebKit2.WebContext(website_data_manager=data, process_swap_on_cross_site_navigation_enabled=True)


def show(view: WebKit2.WebView) -> WebKit2.WebView:
    window = Gtk.Window(default_width=1100, default_height=800)
    window.add(view)
    view.connect("close", lambda _: window.destroy())
    view.connect("create", lambda opener, _: show(WebKit2.WebView(related_view=opener, is_controlled_by_automation=True)))
    window.show_all()
    return view


def on_session(_: WebKit2.WebContext, session: WebKit2.AutomationSession) -> None:
    info = WebKit2.ApplicationInfo()
    info.set_name("browsertest")
    session.set_application_info(info)
    session.connect("create-web-view", lambda _: show(WebKit2.WebView(web_context=context, is_controlled_by_automation=True)))
    session.connect("will-close", lambda _: Gtk.main_quit())


context.set_automation_allowed(True)
context.connect("automation-started", on_session)
Gtk.main()
