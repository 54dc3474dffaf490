package stripesim

import (
	"cmp"
	"html/template"
	"net/http"
	"path"
	"strings"
)

// The paths of the pages that a customer's browser visits. They serve only the main account.
const (
	pagesPrefix  = "/pages/"
	bankPage     = pagesPrefix + "bank/"
	checkoutPage = pagesPrefix + "checkout/"
)

// formatPageURL needs mu held.
func (s *Sim) formatPageURL(page, id string) string { return cmp.Or(s.baseURL, MemoryURL) + page + id }

type pageChoice struct {
	Label  string
	Result Behavior
}

type pageData struct {
	Title, BackURL string
	Choices        []pageChoice
}

var pageTemplate = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1"><title>{{.Title}}</title>
<h1>{{.Title}}</h1>
<form method="post">{{range .Choices}}<p><button name="result" value="{{.Result}}">{{.Label}}</button>{{end}}</form>
{{with .BackURL}}<p><a href="{{.}}">Back</a>{{end}}`))

func (s *Sim) servePage(w http.ResponseWriter, request *http.Request) {
	isBank := strings.HasPrefix(request.URL.Path, bankPage)
	if request.Method == http.MethodPost {
		submit := s.CompleteCheckout
		if isBank {
			submit = s.FinishChallenge
		}
		if returnURL, err := submit(request.URL.Path, Behavior(request.PostFormValue("result"))); err != nil {
			http.Error(w, err.Error(), http.StatusGone)
		} else {
			http.Redirect(w, request, returnURL, http.StatusSeeOther)
		}
		return
	}
	data, id := pageData{Title: "This simulated page has expired"}, path.Base(request.URL.Path)
	s.withLock(func() {
		if open := s.sessions[id]; open != nil && open.status == "open" {
			data = pageData{"Simulated Stripe Checkout", open.cancelURL, []pageChoice{
				{"Save a valid card", Pays}, {"Save a card that needs authentication", Authenticate}, {"Save a card without funds", SoftDecline},
			}}
		} else if s.findOpenChallenge(id) != nil {
			data = pageData{"Simulated bank", "", []pageChoice{{"Approve", Pays}, {"Fail authentication", Authenticate}}}
		}
	})
	_ = pageTemplate.Execute(w, data)
}
