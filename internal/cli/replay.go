package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/tui"
)

func (a *app) replayCommand() *cobra.Command {
	var transcript, onlyScreen bool
	cmd := &cobra.Command{
		Use:   "replay [SESSION|FILE] [flags]",
		Short: "Play a session back: its terminal, beside its events and its changes",
		Long: `Play a session back, from its history or a bundle.

It opens on a summary. Space then plays, and ? lists the keys.
Without a terminal it prints a transcript.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRecords,
		RunE: func(cmd *cobra.Command, args []string) error {
			if transcript && onlyScreen {
				return usageError{errors.New("--transcript and --screen cannot go together")}
			}
			r, err := a.recordArg(cmd, args)
			if err != nil {
				return err
			}
			defer r.Close()
			switch ctx := cmd.Context(); {
			case onlyScreen:
				return printResults(func(out results) error { return writeLastScreen(ctx, out, r) })
			case transcript || !screenOf(os.Stdin).terminal || !screenOf(os.Stdout).terminal || os.Getenv("TERM") == "dumb":
				defer a.noteGaps(r)
				return a.printPaged(func(out results) error { return writeTranscript(ctx, out, r) })
			default:
				return tui.RunReplay(ctx, tui.Replay(r.Story()))
			}
		},
	}
	cmd.Flags().BoolVar(&transcript, "transcript", false, "print the transcript, also on a terminal")
	cmd.Flags().BoolVar(&onlyScreen, "screen", false, "print only the last screen, as text")
	return cmd
}

// farFuture is after all that a recording can hold.
func farFuture() time.Time { return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC) }

func writeLastScreen(ctx context.Context, out results, r *record.Record) error {
	tape, err := recording.Open(r.Recording())
	if err != nil {
		return err
	} else if tape.Empty() {
		return recording.ErrEmpty
	} else if err := tape.Seek(ctx, farFuture()); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, tape.Frame())
	return err
}

// writeTranscript sets a bar before each line of output, so that none can pass for an event.
// It tells all the events even if the recording is damaged, and fails afterwards.
func writeTranscript(ctx context.Context, out results, r *record.Record) error {
	s := r.Story()
	clock, err := s.Clock()
	if err != nil {
		return err
	}
	summary, unread := s.Summarise(clock)
	if writeStory(out, s.Name, summary); s.Recording.Size() == 0 {
		fmt.Fprintf(out, "%s\n\n", s.WhyNoRecording())
	}
	var damage, failure error
	output := recording.NewTranscript(s.Recording, func(line string) { _, failure = fmt.Fprintln(out, out.paint(dim, "|"), line) })
	events := newEventPrinter(out, logOptions{})
	for e, err := range r.After(0, record.Filter{}) {
		if err == nil && damage == nil && !story.Routine(e) {
			damage = output.Until(ctx, e.Time, e.Kind == event.End || e.Kind == event.Start)
		}
		if err == nil {
			err = events.show(e)
		}
		if err = errors.Join(err, failure); err != nil {
			return err
		}
	}
	if damage == nil {
		damage = output.Until(ctx, farFuture(), true)
	}
	return errors.Join(unread, damage, failure)
}

var toneColours = map[story.Tone]colour{story.Minor: dim, story.Good: green, story.Changed: yellow, story.Warning: yellow, story.Refused: red}

func writeStory(out results, name string, summary story.Summary) {
	const listed = 20
	fmt.Fprintf(out, "%s, %s: %s\n", out.paint(bold, "Session "+text.Safe(name)), out.paint(toneColours[summary.Outcome.Tone], summary.Outcome.Text), text.Safe(summary.Command))
	for _, f := range summary.Facts {
		fmt.Fprintf(out, "%-9s%s\n", f.Label, out.paint(toneColours[f.Tone], text.Safe(f.Text)))
	}
	for _, s := range summary.Sections {
		fmt.Fprintf(out, "%s: %s\n", out.paint(bold, s.Title), s.Count)
		for _, item := range s.Items[:min(len(s.Items), listed)] {
			if item.Detail != "" {
				item.Detail = out.paint(dim, "  ("+text.Safe(item.Detail)+")")
			}
			fmt.Fprintf(out, "  %s %s%s\n", out.paint(toneColours[item.Tone], item.Mark), text.Safe(item.Text), item.Detail)
		}
		if s.Partial || len(s.Items) > listed {
			fmt.Fprintln(out, "  and more")
		}
	}
	fmt.Fprintln(out)
}
