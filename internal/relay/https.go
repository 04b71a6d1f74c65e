package relay

import (
	"context"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"relayd/internal/relay/appliance/autotls"
)

// certificatesFolder is in the data folder.
const certificatesFolder = "tls"

// openHTTPS opens the port and loads the certificates, if there is a domain.
func (r *Relay) openHTTPS() error {
	c := &r.config
	names := c.CertificateNames()
	if len(names) == 0 {
		return nil
	}
	roots, err := c.TLS.Roots()
	if err != nil {
		return err
	}
	if r.httpsPort, err = listenTCP(c.TLS.Listen, "--tls-listen, or tls.listen in the settings"); err != nil {
		return err
	}
	r.certs = autotls.New(context.Background(), autotls.Options{
		Names: names, Dir: filepath.Join(c.Data, certificatesFolder), CA: c.TLS.CA, Roots: roots, Email: c.TLS.Email,
		HTTP: addrOf(r.httpPort), HTTPS: addrOf(r.httpsPort), ClockTrusted: r.clock.Trusted, Log: r.log,
	})
	return nil
}

// towardsHTTPS is the plain port of a relay with certificates. It answers the
// CA, and redirects each name that has one. Any other host is served as it is,
// which keeps the relay usable from the LAN and while the CA is out of reach.
func (r *Relay) towardsHTTPS(routes http.Handler) http.Handler {
	names := r.config.CertificateNames()
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		host := hostOf(req)
		switch {
		case !slices.Contains(names, host):
			routes.ServeHTTP(w, req)
		case r.certs.AnswerChallenge(w, req):
		case r.certs.Has(host) && strings.HasPrefix(req.URL.Path, "/"):
			http.Redirect(w, req, r.config.SecureURL(host)+req.URL.RequestURI(), http.StatusPermanentRedirect)
		default:
			routes.ServeHTTP(w, req)
		}
	})
}

// hostOf is the name that a request asks for, spelt as the settings spell it.
func hostOf(req *http.Request) string {
	u := url.URL{Host: req.Host}
	return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
}
